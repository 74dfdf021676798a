"""A DPU as data: what its designer chose, and the limits that every build shares."""

import math
from dataclasses import dataclass

from yolo2dpu.dpu.isa import TARGET
from yolo2dpu.network.arithmetic import MAX_POOL_SIDE


@dataclass(frozen=True)
class Limits:
    """The largest layers that any DPU runs, and the memory that the board gives it."""

    conv_size: int = 16
    conv_stride: int = 4
    pool_size: int = MAX_POOL_SIDE
    pool_stride: int = 4
    pool_padding: int = 4
    channel_blocks: int = 256  # times the channel parallelism
    memory_bytes: int = 256 << 20  # contiguous memory on the tutorial's image


LIMITS = Limits()
BANK_WORDS = 2048  # a word holds `input_parallel` channels of one pixel, a byte each
USE_A_SERVED_DESIGN = (
    "Use the tutorial's card image on a PYNQ-Z2, or build your design with version 3.0 of the DPU IP, for DNNDK 3.1"
)
_ZYNQ_7000_PORT_BITS = 64


# What Vivado reports for the tutorial's design. dnnc is known to accept a .dcf that carries it.
_TUTORIAL_SUMMARY = {
    "Number of DPU Cores": "1",
    "Arch of DPU": "B1152",
    "RAM Usage": "Low",
    "Channel Augmentation": "Enabled",
    "DepthWiseConv": "Enabled",
    "AveragePool": "Enabled",
    "ReLU Type": "ReLU + LeakyReLU + ReLU6",
    "Number of SFM cores": "0",
    "S-AXI Clock Mode": "Independent",
    "dpu_2x Clock Gating": "Disabled",
    "DSP48 Maximal Cascade Length": "1",
    "DSP48 Usage": "High",
    "Ultra-RAM Use per DPU": "0",
    "Enable timestamp auto-update": "Enabled",
    "Target Version": "1.4.0",
    "AXI Protocol": "AXI3",
    "S-AXI Data Width": "32",
    "M-AXI GP Data Width": "32",
    "M-AXI HP Data Width (DPU)": "64",
    "M-AXI HP Data Width (SFM)": "128",
    "M-AXI ID Width": "2",
    "DSP Slice Count": "212",
    "Ultra-RAM Count": "0.0",
    "Block-RAM Count": "123.0",
}


@dataclass(frozen=True)
class Dpu:
    """One build of the DPU, as a .dcf records it. The defaults are the tutorial's B1152 for the PYNQ-Z2.

    A CONV computes `pixel_parallel` rows by `output_parallel` filters at once, over `input_parallel` channels a cycle.
    Options are 0 or 1, as the files hold them.
    """

    register_map: int = 1
    instruction_set: int = TARGET
    port_bits: int = 64
    data_width_code: int = 1
    image_bank_groups: int = 2
    pixel_parallel: int = 4
    output_parallel: int = 12
    input_parallel: int = 12
    mean_depth: int = 32
    image_depth: int = 2048
    weights_depth: int = 2048
    bias_depth: int = 2048
    load_parallel: int = 2
    channel_augmentation: int = 1
    image_mean: int = 0
    save_parallel: int = 2
    conv_write_parallel: int = 1
    leaky_relu: int = 1
    conv_relu6: int = 1
    prelu: int = 0
    pool_parallel: int = 2
    average_pool: int = 1
    oblong_average_pool: int = 0
    average_pool_sizes: bytes = bytes(range(2, 9))
    depthwise_parallel: int = 2  # 0 when there is no depthwise engine
    depthwise_alu_mode: int = 0
    depthwise_relu6: int = 1
    add_parallel: int = 1
    misc_write_parallel: int = 1
    summary: bytes = ";".join(map(":".join, _TUTORIAL_SUMMARY.items())).encode()  # nothing here relies on it

    @property
    def name(self) -> str:
        """Xilinx's name for this size, such as B1152: the number is its operations a cycle."""
        return f"B{2 * self.pixel_parallel * self.input_parallel * self.output_parallel}"

    def words(self, channels: int) -> int:
        """How many words of a bank a pixel of that many channels takes."""
        return math.ceil(channels / self.input_parallel)

    def unused_channels(self, channels: int) -> int:
        """How many bytes stay empty in the last word of a pixel of that many channels."""
        return -channels % self.input_parallel

    @property
    def misc_rows(self) -> int:
        """How many rows a DPTWISE or a POOL computes at once: half as many as a CONV."""
        return self.pixel_parallel // 2

    # The banks, in order: groups of image banks, a bank for each filter of a CONV, the depthwise bank, the biases.

    def image_group(self, index: int) -> range:
        """The numbers of the banks in one group of image banks. A group has a bank for each row of a CONV."""
        return range(index * self.pixel_parallel, (index + 1) * self.pixel_parallel)

    @property
    def image_banks(self) -> int:
        """How many image banks there are, in all groups."""
        return self.image_bank_groups * self.pixel_parallel

    @property
    def weight_banks(self) -> range:
        """The numbers of the banks that hold a CONV's weights, one for each of its filters."""
        return range(self.image_banks, self.image_banks + self.output_parallel)

    @property
    def depthwise_bank(self) -> int:
        """The number of the bank of depthwise weights, which exists only with a depthwise engine."""
        return self.image_banks + self.output_parallel

    @property
    def bias_bank(self) -> int:
        """The number of the bank of biases, which is the last."""
        return self.depthwise_bank + 1 if self.depthwise_parallel else self.depthwise_bank

    @property
    def cells(self) -> int:
        """How many words all the banks hold together."""
        return (self.bias_bank + 1) * BANK_WORDS


def why_unknown(dpu: Dpu) -> str | None:
    """Say why a DPU's programs can be neither read nor written here, as the rest of a sentence, or return None."""
    if dpu.instruction_set != TARGET:
        target = ".".join(f"{dpu.instruction_set:03x}") if dpu.instruction_set else "1.3 or earlier"
        return f"is for target {target}, whose instructions are not those of 1.4.0"
    usual_lanes = dpu.pixel_parallel in (4, 8) and 8 <= dpu.input_parallel == dpu.output_parallel <= 16
    usual_depths = dpu.image_depth == dpu.weights_depth == dpu.bias_depth == BANK_WORDS
    if not (usual_lanes and usual_depths and dpu.image_bank_groups in (2, 3) and dpu.port_bits in (64, 128)):
        return "has banks or lanes unlike those of any DPU of target 1.4.0"
    return None


def why_unserved(dpu: Dpu, has_other_compiler: bool = False) -> str | None:
    """Say why no package can be made for a DPU, and the fix, in words that follow its file's name, or return None.

    `has_other_compiler` is whether the program comes from elsewhere, so that ours need not know the DPU.
    """
    unknown = None if has_other_compiler else why_unknown(dpu)
    if dpu.port_bits > _ZYNQ_7000_PORT_BITS:
        also = f", and {unknown}" if unknown else ""
        return (
            f"is the {dpu.name} of a 64-bit Zynq UltraScale+ board{also}. "
            "Packages are for 32-bit Zynq-7000 boards, such as the PYNQ-Z2. Give the dcf= of one of those."
        )
    if unknown is None:
        return None
    if dpu.instruction_set == TARGET:
        return f"{unknown}. Use Xilinx's compiler, with compiler=dnnc."
    kit = "Vitis AI" if dpu.instruction_set > TARGET else "an earlier DNNDK"
    return f"{unknown}. Its {dpu.name} belongs to {kit}. {USE_A_SERVED_DESIGN}{_with_options(dpu)}."


def missing_options(dpu: Dpu) -> list[str]:
    """The options that the tutorial's DPU has for its layers and this one lacks, as Vivado's dialog names them."""
    has_relu6 = dpu.conv_relu6 and (dpu.depthwise_relu6 or not dpu.depthwise_parallel)
    options = {
        "LeakyReLU": dpu.leaky_relu,
        "ReLU6": has_relu6,
        "DepthWiseConv": dpu.depthwise_parallel,
        "AveragePool": dpu.average_pool,
    }
    return [name for name, is_enabled in options.items() if not is_enabled]


def _with_options(dpu: Dpu) -> str:
    """A clause on the options to enable when a DPU is built again, or "" if it lacks none."""
    missing = missing_options(dpu)
    return f", and enable what this one lacks: {', '.join(missing)}" if missing else ""
