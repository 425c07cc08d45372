"""Dataset embeddings: fixed-length vectors that describe labeled datasets of any shape."""

from foretaste.embeddings.encoders import ENCODER_NAMES, Encoder, embed, load_encoder, save_encoder
from foretaste.embeddings.sample import build_sample

__all__ = ["ENCODER_NAMES", "Encoder", "build_sample", "embed", "load_encoder", "save_encoder"]
