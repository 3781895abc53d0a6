from tests.namespaces import network
from tests.servers import dispatcher, no_settings, python, secrets

__all__ = ["dispatcher", "network", "no_settings", "python", "secrets"]
