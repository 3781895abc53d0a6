from tests.deploy.machines import machines
from tests.namespaces import network
from tests.servers import dispatcher, no_settings, python, secrets

__all__ = ["dispatcher", "machines", "network", "no_settings", "python", "secrets"]
