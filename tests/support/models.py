"""Small Darknet models with seeded weights, written without the product's help."""

import struct

import numpy as np

from yolo2dpu.network.formats.model_files import identify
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
    logits = conv(2 * (5 + classes), activation="linear", normalize=0)
    return f"{logits}[yolo]\nmask={mask}\nanchors=6,8, 12,10, 20,24, 36,30\nclasses={classes}\nnum=4\n{extra}"


def net(*sections, width=32, height=32, channels=3):
    return f"[net]\nwidth={width}\nheight={height}\nchannels={channels}\n" + "".join(sections)


def everything(classes=2, **shape):
    """Every kind of layer, and everything that has to be rewritten for the DPU."""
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


def seeded_weights(cfg, seed=0, old_header=False):
    random = np.random.default_rng(seed)
    sections = [part.split("]") for part in cfg.replace(" ", "").split("[")[1:]]
    sections = [
        (kind, dict(line.split("=") for line in body.split() if "=" in line and line[0] != "#"))
        for kind, body in sections
    ]
    channels, depths, values = int(sections[0][1]["channels"]), [], []
    for index, (kind, keys) in enumerate(sections[1:], 1):
        if kind == "convolutional":
            filters, inputs = (int(keys["filters"]), channels // int(keys.get("groups", 1)) * int(keys["size"]) ** 2)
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
            channels = sum(depths[int(layer)] for layer in keys["layers"].split(",")) // int(keys.get("groups", 1))
        depths.append(channels)
    header = struct.pack("<4i", 0, 1, 0, 7) if old_header else struct.pack("<3iq", 0, 2, 5, 7)
    return header + np.concatenate(values, dtype="<f4").tobytes()


def write_model(folder, cfg, **options):
    (folder / "model.cfg").write_text(cfg)
    (folder / "model.weights").write_bytes(seeded_weights(cfg, **options))
    return folder / "model.cfg"


def read(cfg, **options):
    return read_model(identify(cfg.with_suffix(".weights")), cfg, **options)


def pictures(count, shape, seed=0):
    """Smooth enough to be like photographs."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, shape[0] // 4, shape[1] // 4, shape[2]))
    grain = np.random.default_rng(seed).integers(-20, 21, (count, *shape))
    return np.clip(coarse.repeat(4, 1).repeat(4, 2) + grain, 0, 255).astype(np.uint8)
