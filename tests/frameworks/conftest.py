import os

# The frameworks read these when they load, here and in the programs that the tests start.
os.environ.update(
    JAX_NUM_CPU_DEVICES="4",
    XLA_PYTHON_CLIENT_PREALLOCATE="false",
    GLOO_SOCKET_IFNAME="lo",
    HF_HUB_DISABLE_TELEMETRY="1",
    NO_GCE_CHECK="true",
    TF_CPP_MIN_LOG_LEVEL="2",
)
