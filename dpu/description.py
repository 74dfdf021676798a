"""A DPU as data: what its designer chose, and the limits that every build shares."""

from dataclasses import dataclass

from yolo2dpu.dpu.isa import TARGET
from yolo2dpu.network.arithmetic import MAX_POOL_SIDE


@dataclass(frozen=True)
class Limits:
    conv_size: int = 16
    conv_stride: int = 4
    pool_size: int = MAX_POOL_SIDE
    pool_stride: int = 4
    pool_padding: int = 4
    channel_blocks: int = 256  # times the channel parallelism
    memory_bytes: int = 256 << 20  # contiguous memory on the tutorial's image


LIMITS = Limits()
BANK_WORDS = 2048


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
    """The defaults are the tutorial's B1152 for the PYNQ-Z2."""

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
        return f"B{2 * self.pixel_parallel * self.input_parallel * self.output_parallel}"

    def words(self, channels: int) -> int:
        """How many words of a bank a pixel takes."""
        return -(-channels // self.input_parallel)

    # The banks, in order: groups of image banks, a bank for each filter of a CONV, the depthwise bank, the biases.
    @property
    def image_banks(self) -> int:
        return self.image_bank_groups * self.pixel_parallel

    @property
    def depthwise_bank(self) -> int:
        return self.image_banks + self.output_parallel

    @property
    def bias_bank(self) -> int:
        return self.depthwise_bank + bool(self.depthwise_parallel)


def why_unknown(dpu: Dpu) -> str | None:
    """Why this DPU's programs can be neither read nor written here, if that is so."""
    if dpu.instruction_set != TARGET:
        target = ".".join(f"{dpu.instruction_set:03x}") if dpu.instruction_set else "1.3 or earlier"
        return f"is for target {target}, whose instructions are not those of 1.4.0"
    depths, lanes = {dpu.image_depth, dpu.weights_depth, dpu.bias_depth}, {dpu.input_parallel, dpu.output_parallel}
    usual = dpu.pixel_parallel in (4, 8) and len(lanes) == 1 and 8 <= dpu.input_parallel <= 16
    if not (usual and depths == {BANK_WORDS} and dpu.image_bank_groups in (2, 3) and dpu.port_bits in (64, 128)):
        return "has banks or lanes unlike those of any DPU of target 1.4.0"
    return None
