"""A network as the drivers see it."""

from tritree.hw.host.model import ModelInfo
from tritree.model.file import digest
from tritree.model.network import Network


def model_info(network: Network) -> ModelInfo:
    source = network.input.format
    return ModelInfo(
        model_hash=digest(network),
        labels=list(network.labels),
        frame_shape=list(source.shape),
        value_bits=source.bits,
        values_signed=source.signed,
        scores_signed=network.formats[-1].signed,
    )
