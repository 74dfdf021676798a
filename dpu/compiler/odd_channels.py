"""For the cautious program: a tensor with an odd number of channels, such as a head's 255, saved at even addresses.

Its pixels lie end to end, so every second one starts at an odd address. The convolution therefore gets one more filter,
of zeros, and saves to a buffer of its own. A LOAD may start anywhere, so copies can then pack each pair of pixels:

    convolution's     | a0 .. a253  a254  0 | b0  b1 .. b254  0 |
    packed            | a0 .. a253 | a254 b0 | b1 .. b254 |

The two bytes in the middle are the sum of `a254 0` and `0 b0`.
"""

from dataclasses import replace

import numpy as np

from yolo2dpu.dpu.compiler.plan import COPY, Constant, ConvJob, Sum, SumJob, View
from yolo2dpu.network.graph import Shape

_ADD = Sum(read_shifts=(0, 0), write_shift=0, relu=False)


def needs_packing(job: ConvJob) -> bool:
    """Whether a convolution saves at odd addresses in a way that `with_packing` can avoid: to one dense tensor."""
    if len(job.targets) != 1 or job.pooled or job.shortcut:
        return False
    height, width, channels = job.shape
    return job.targets[0].is_dense and channels % 2 == 1 and height * width > 1


def with_packing(job: ConvJob, buffer: str) -> tuple[ConvJob, list[SumJob]]:
    """The convolution with one more filter, saving to `buffer`, and the jobs that pack that into its own target."""
    (target,) = job.targets
    padded = View.whole(buffer, job.shape._replace(channels=job.filters + 1))
    weights = np.pad(job.weights.values, [(0, 1), (0, 0), (0, 0), (0, 0)])
    conv = replace(
        job,
        targets=(padded,),
        weights=Constant.filters(job.weights.name, weights, job.weights.position),
        bias=Constant.flat(job.bias.name, np.pad(job.bias.values, (0, 1)), job.bias.position),
    )
    return conv, _packing_jobs(padded, target)


def _packing_jobs(padded: View, target: View) -> list[SumJob]:
    """The jobs that copy a tensor without the zero that ends each of its pixels, in bursts of even start and length."""
    height, width, channels = target.shape
    pairs, unpaired = divmod(height * width, 2)

    def of_pairs(view: View, first: int, count: int) -> View:
        """So many bytes of each pair of a view's pixels, from the pair's byte `first` on, as one long row."""
        return View(view.buffer, Shape(1, pairs, count), 2 * view.stride, channel=first)

    last = channels - 1
    middle = of_pairs(padded, last, 2), of_pairs(padded, channels, 2)
    jobs = [SumJob(sources=middle, sum=_ADD, targets=(of_pairs(target, last, 2),))]
    if last:
        jobs.append(_copy(of_pairs(padded, 0, last), of_pairs(target, 0, last)))
        jobs.append(_copy(of_pairs(padded, channels + 2, last), of_pairs(target, channels + 1, last)))
    if unpaired:  # its zero falls just after the tensor, where the buffer's alignment leaves room
        pixel = Shape(1, 1, padded.stride)
        jobs.append(_copy(replace(padded, shape=pixel, row=2 * pairs), replace(target, shape=pixel, row=2 * pairs)))
    return jobs


def _copy(source: View, target: View) -> SumJob:
    """The job that copies one view to another."""
    return SumJob(sources=(source,), sum=COPY, targets=(target,))
