"""Load Hugging Face networks, with errors that a user can act on."""

from typing import Any

from mien.core.errors import MienError, require


def local_library(name: str) -> Any:
    """PyTorch or transformers."""
    return require(name, extra="audit-local")


def pretrained(kind: str, name: str, **options: Any) -> Any:
    """`transformers.<kind>.from_pretrained(name, **options)`; never runs a repository's code."""
    local_library("torch")
    loader = getattr(local_library("transformers"), kind)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise MienError(f"{name}: cannot be loaded: {cause}") from error


def network(kind: str, name: str, device: str) -> Any:
    """A network ready to run. CPUs are slow in half precision, so they get float32."""
    if device == "cuda" and not local_library("torch").cuda.is_available():
        raise MienError("PyTorch finds no CUDA device; leave out --device cuda")
    return pretrained(kind, name, dtype="float32" if device == "cpu" else "auto").to(device).eval()


def normalised(picture: Any, device: str) -> Any:
    """A batch of one picture, scaled as networks trained on ImageNet expect."""
    scaled = (picture / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return local_library("torch").from_numpy(scaled).float().permute(2, 0, 1)[None].to(device)
