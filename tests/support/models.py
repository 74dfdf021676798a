"""Small Darknet models with seeded weights, written without the product's help."""

import hashlib
import re
import struct
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np

from yolo2dpu.network.formats.model_files import identify
from yolo2dpu.network.formats.named_models import NAMED_MODELS
from yolo2dpu.network.formats.reading import read_model


def conv(filters, size=1, stride=1, activation="leaky", groups=1, normalize=1):
    keys = f"batch_normalize={normalize}\nfilters={filters}\nsize={size}\nstride={stride}\npad=1\ngroups={groups}"
    return f"[convolutional]\n{keys}\nactivation={activation}\n"


def pool(size, stride):
    return f"[maxpool]\nsize={size}\nstride={stride}\n"


def route(*layers):
    return f"[route]\nlayers={','.join(map(str, layers))}\n"


def shortcut(back, activation="linear"):
    return f"[shortcut]\nfrom={back}\nactivation={activation}\n"


def head(mask="0,1", classes=2, extra=""):
    """The cfg text of a head with two anchors: its convolution, and a [yolo] section with any `extra` keys."""
    logits = conv(2 * (5 + classes), activation="linear", normalize=0)
    return f"{logits}[yolo]\nmask={mask}\nanchors=6,8, 12,10, 20,24, 36,30\nclasses={classes}\nnum=4\n{extra}"


def net(*sections, width=32, height=32, channels=3):
    """A whole cfg: a [net] section, then `sections`."""
    return f"[net]\nwidth={width}\nheight={height}\nchannels={channels}\n" + "".join(sections)


def everything(classes=2, **shape):
    """A cfg with every kind of layer, and everything that has to be rewritten for the DPU."""
    return net(
        conv(16, 3, 2),
        conv(16, 3, groups=16),
        conv(14, activation="linear"),
        conv(28, 3, activation="relu"),
        conv(14, activation="linear", groups=2),
        "[dropout]\nprobability=.1\n",
        shortcut(-4),
        conv(26, 3, 2),
        pool(2, 2),
        pool(9, 1),
        route(-1, -2),
        conv(30, 3),
        head("2,3", classes, "scale_x_y=1.1\n"),
        route(-3),
        "[upsample]\nstride=2\n",
        route(-1, 7),
        conv(25, 3),
        head("0,1", classes),
        **shape,
    )


def like_yolov5():
    """A small cfg with the instruction forms of YOLOv5n: a 6x6 stem, SiLU, a 5x5 pool and a head of odd width."""
    stem = "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=6\nstride=2\npadding=2\nactivation=swish\n"
    logits = conv(7, activation="linear", normalize=0)
    return net(
        stem,
        conv(16, 3, 2, "swish"),
        conv(16, activation="swish"),
        shortcut(-2),
        pool(5, 1),
        route(-1, -2),
        f"{logits}[yolo]\nmask=0\nanchors=6,8\nclasses=2\nnum=1\n",
        width=16,
        height=16,
    )


def _sections(cfg):
    """Yield each section's kind and keys."""
    for part in cfg.replace(" ", "").split("[")[1:]:
        kind, body = part.split("]")
        yield kind, dict(line.split("=") for line in body.split() if "=" in line and line[0] != "#")


def seeded_weights(cfg, seed=0, old_header=False):
    """The bytes of a weights file for the text of a cfg, scaled so that activations stay near 1."""
    random = np.random.default_rng(seed)
    sections = list(_sections(cfg))
    channels = int(sections[0][1]["channels"])
    channels_of_each = []
    values = []
    for index, (kind, keys) in enumerate(sections[1:], 1):
        groups = int(keys.get("groups", 1))
        if kind == "convolutional":
            filters = int(keys["filters"])
            inputs = channels // groups * int(keys["size"]) ** 2
            values.append(random.normal(0, 0.3, filters))
            if keys.get("batch_normalize") == "1":
                gain = 0.3 if sections[index + 1][0] == "shortcut" else 1  # or a deep stack would overflow
                values += [
                    gain * random.lognormal(0, 0.3, filters),
                    random.normal(0, 0.2, filters),
                    random.uniform(0.7, 1.5, filters),
                ]
            values.append(random.normal(0, (1.5 / inputs) ** 0.5, filters * inputs))
            channels = filters
        elif kind == "route":
            channels = sum(channels_of_each[int(layer)] for layer in keys["layers"].split(",")) // groups
        channels_of_each.append(channels)
    header = struct.pack("<4i", 0, 1, 0, 7) if old_header else struct.pack("<3iq", 0, 2, 5, 7)
    return header + np.concatenate(values, dtype="<f4").tobytes()


def write_model(folder, cfg, **options):
    """Write model.cfg and its seeded model.weights into `folder`, and return the cfg's path."""
    (folder / "model.cfg").write_text(cfg)
    (folder / "model.weights").write_bytes(seeded_weights(cfg, **options))
    return folder / "model.cfg"


def serve_named_model(server, monkeypatch, name, content):
    """Have the `server` fixture give `content` at the last address of a named model, as the file with its checksum."""
    model = replace(NAMED_MODELS[name], sha256=hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(NAMED_MODELS, name, model)
    server.answers[urlsplit(model.urls[-1]).path] = [content]


def read(cfg, **options):
    """Read a cfg with the weights of the same name."""
    return read_model(identify(cfg.with_suffix(".weights")), cfg, **options)


def pictures(count, shape, seed=0):
    """A batch of random pictures in bytes, smooth enough to be like photographs."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, shape[0] // 4, shape[1] // 4, shape[2]))
    grain = np.random.default_rng(seed).integers(-20, 21, (count, *shape))
    return np.clip(coarse.repeat(4, 1).repeat(4, 2) + grain, 0, 255).astype(np.uint8)


def write_photos(folder, count, shape):
    """Make a folder of seeded pictures, named 0.png and so on."""
    Path(folder).mkdir()
    for index, picture in enumerate(pictures(count, shape)):
        cv2.imwrite(f"{folder}/{index}.png", picture)


def assert_matches_opencv(cfg, model, tolerance=2e-3):
    """Check a model's outputs against OpenCV's for a cfg and its weights, to a share of the largest output."""
    from yolo2dpu.network.runner import runner  # every test imports this file, and few need numba

    images = pictures(1, model.graph.input.shape)
    # OpenCV has no [dropout], but a route to the layer before is the same at inference.
    text = re.sub(r"\[dropout\][^\[]*", "[route]\nlayers=-1\n", cfg.read_text())
    weights = np.fromfile(cfg.with_suffix(".weights"), np.uint8)
    peer = cv2.dnn.readNetFromDarknet(np.frombuffer(text.encode(), np.uint8), weights)
    peer.enableWinograd(False)
    peer.setInput(images.transpose(0, 3, 1, 2) / np.float32(255))
    logits = [f"conv_{int(name.split('_')[1]) - 1}" for name in peer.getLayerNames() if name.startswith("yolo")]
    for ours, theirs in zip(runner(model.graph)(images), peer.forward(logits), strict=True):
        np.testing.assert_allclose(ours, theirs.transpose(0, 2, 3, 1), atol=tolerance * np.abs(ours).max())
