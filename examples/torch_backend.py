"""ResNet-18 under `torch.compile`, timed against eager mode. It needs torch and torchvision."""

import timeit

import torch
import torchvision


def main() -> None:
    eager, image = torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)
    compiled = torch.compile(eager, backend="tenfold", options={"fallback": False})
    with torch.no_grad():
        torch.testing.assert_close(compiled(image), eager(image), rtol=1e-3, atol=1e-3)
        for name, model in (("tenfold", compiled), ("eager", eager)):
            seconds = min(
                timeit.Timer("model(image)", globals={"model": model, "image": image}).repeat(20, 1)
            )
            print(f"{name:8} {seconds * 1e3:6.2f} ms")


if __name__ == "__main__":
    main()
