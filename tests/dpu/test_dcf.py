"""Reading and writing a DPU's description, as a .dcf or from Vivado's .hwh."""

from pathlib import Path

import pytest

from yolo2dpu import UserError
from yolo2dpu.dpu.dcf import read_dpu, write_dcf
from yolo2dpu.dpu.description import Dpu


def test_real_dcf_files_byte_for_byte(data):
    vendor = data / "vendor"
    assert write_dcf(Dpu()) == (vendor / "dcf/pynqz2_dpu.dcf").read_bytes()
    designs = sorted(vendor.glob("*/*.hwh"))
    for hwh in designs:
        assert write_dcf(read_dpu(hwh)) in [path.read_bytes() for path in hwh.parent.glob("*.dcf")], hwh
    assert len(designs) == 3
    assert all(write_dcf(read_dpu(path)) == path.read_bytes() for path in vendor.glob("*/*.dcf"))


def test_a_design_with_an_older_dpu_ip_is_named():
    Path("old.hwh").write_text('<EDKSYSTEM><MODULE VLNV="xilinx.com:ip:dpu_eu:2.0"/></EDKSYSTEM>')
    with pytest.raises(UserError, match=r"version 2\.0 of the DPU IP, which is not served"):
        read_dpu(Path("old.hwh"))
