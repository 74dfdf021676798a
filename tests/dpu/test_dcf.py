"""Reading and writing a DPU's description, as a .dcf or from Vivado's .hwh."""

import zipfile
from pathlib import Path

import pytest

from yolo2dpu import UserError
from yolo2dpu.dpu.dcf import read_dpu, write_dcf
from yolo2dpu.dpu.description import Dpu


def design(ip, parameters=""):
    """The text of an .hwh whose one module is of that IP."""
    return f'<EDKSYSTEM><MODULE VLNV="xilinx.com:ip:{ip}"><PARAMETERS>{parameters}</PARAMETERS></MODULE></EDKSYSTEM>'


def export(files):
    """Write design.xsa with these files in it, as Vivado's export is made."""
    with zipfile.ZipFile("design.xsa", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Path("design.xsa")


def test_real_dcf_files_byte_for_byte(data):
    vendor = data / "vendor"
    assert write_dcf(Dpu()) == (vendor / "dcf/pynqz2_dpu.dcf").read_bytes()
    designs = sorted(vendor.glob("*/*.hwh"))
    for hwh in designs:
        assert write_dcf(read_dpu(hwh)) in [path.read_bytes() for path in hwh.parent.glob("*.dcf")], hwh
    assert len(designs) == 3
    assert all(write_dcf(read_dpu(path)) == path.read_bytes() for path in vendor.glob("*/*.dcf"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (design("dpu_eu:2.0", '<PARAMETER NAME="PP" VALUE="4"/>'), r"version 2\.0 of the DPU IP.*DNNDK 3\.0.*3\.1"),
        (design("DPUCZDX8G:4.0", '<PARAMETER NAME="ARCH_PP" VALUE="4"/>'), r"version 4\.0 of the DPU IP.*Vitis AI"),
        (design("dpu_eu:3.0"), "SYS_REGMAP_VER is missing"),
        (design("axi_gpio:2.0"), "has no DPU"),
        ('{"fingerprint": "0x1"}', "like Vitis AI's arch.json"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("", "is empty"),
    ],
)
def test_a_design_that_cannot_be_read_gets_its_true_cause(text, message):
    Path("design").write_text(text)
    with pytest.raises(UserError, match=f"^design.*{message}"):
        read_dpu(Path("design"))


def test_an_export_gives_the_dpu_of_whichever_hwh_has_one(data):
    hwh = data / "vendor/dcf/B800.hwh"
    exported = export({"smartconnect.hwh": design("sc_node:1.0"), "design_1.hwh": hwh.read_bytes()})
    assert read_dpu(exported) == read_dpu(hwh.with_suffix(".dcf"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"design_1.hwh": design("dpu_eu:2.0")}, r"has version 2\.0 of the DPU IP"),
        ({"design_1.bit": ""}, "is a zip with no .hwh"),
        ({"design_1.hwh": "<EDKSYSTEM>"}, "is damaged"),
    ],
)
def test_an_export_that_cannot_be_used_is_named(files, message):
    with pytest.raises(UserError, match=f"^design.xsa {message}"):
        read_dpu(export(files))


def test_half_an_export_is_called_damaged():
    path = export({"design_1.hwh": design("dpu_eu:3.0")})
    path.write_bytes(path.read_bytes()[:80])
    with pytest.raises(UserError, match=r"design\.xsa is damaged"):
        read_dpu(path)


def test_an_export_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("yolo2dpu.common.limits.TEXT_BYTES", 1000)
    with pytest.raises(UserError, match="over the limit"):
        read_dpu(export({"one.hwh": " " * 600, "two.hwh": " " * 600}))
