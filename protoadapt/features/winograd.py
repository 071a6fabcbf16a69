"""3 x 3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

TILE, PATCH = 4, 6  # a patch of the input gives a tile of the output
MIN_CHANNELS, MIN_SIDE = 64, 14  # below these, the transforms and the padding cost more than they save


def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Toom-Cook in two dimensions: for the kernel, the patch and the product."""
    points = torch.tensor([0, 1, -1, 2, -2], dtype=torch.float64)

    def evaluation(terms: int) -> Tensor:
        """Of a polynomial at those points, and at infinity."""
        return torch.cat([torch.vander(points, terms, increasing=True), torch.eye(terms)[-1:]])

    kernel, patch, product = evaluation(3), evaluation(PATCH).inverse().T, evaluation(TILE).T
    kernel, patch, product = (
        torch.kron(each.contiguous(), each.contiguous()).float() for each in (kernel, patch, product)
    )
    return kernel, patch, product


OF_KERNEL, OF_PATCH, OF_PRODUCT = _transforms()


def pays(weight: Tensor, images: Tensor) -> bool:
    return (
        weight.shape[2:] == (3, 3)
        and min(weight.shape[:2]) >= MIN_CHANNELS
        and min(images.shape[2:]) >= MIN_SIDE
    )


def transformed(weight: Tensor) -> Tensor:
    """(36, in, out) from (out, in, 3, 3)."""
    return torch.einsum("pk,oik->pio", OF_KERNEL, weight.flatten(2)).contiguous()


def convolve(images: Tensor, kernels: Tensor) -> Tensor:
    """With stride 1 and padding 1, channels last."""
    count, channels, height, width = images.shape
    padded = pad(images.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % TILE, 1, 1 + -height % TILE))
    patches = padded.unfold(1, PATCH, TILE).unfold(2, PATCH, TILE).permute(4, 5, 0, 1, 2, 3)
    products = (OF_PATCH @ patches.reshape(PATCH**2, -1)).view(PATCH**2, -1, channels) @ kernels
    down, across = patches.shape[3:5]
    tiles = (OF_PRODUCT @ products.flatten(1)).view(TILE, TILE, count, down, across, -1)
    whole = tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, down * TILE, across * TILE, -1)
    return whole[:, :height, :width].permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
