"""The paper's network."""

from onesided.models.network.model import Network as Network
