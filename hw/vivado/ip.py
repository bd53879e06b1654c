"""The script that turns a folder with ``tritree_top.v`` into a Vivado IP."""

from tritree.gateware.emit import VERILOG_FILE
from tritree.gateware.top import TOP_NAME

SCRIPT_FILE = "package_ip.tcl"


def script(model_hash: str) -> str:
    """The ports have the names from which Vivado infers two AXI4-Stream interfaces."""
    return f"""\
# Writes ip/component.xml: vivado -mode batch -nojournal -source {SCRIPT_FILE}
# Then add the folder ip to a project's IP repositories.
cd [file dirname [file normalize [info script]]]
create_project -force packager packager
add_files -norecurse {VERILOG_FILE}
set_property top {TOP_NAME} [current_fileset]
update_compile_order -fileset sources_1
ipx::package_project -root_dir ip -vendor tritree -library user -import_files -force
set core [ipx::current_core]
set_property name tritree_{model_hash[:8]} $core
set_property display_name {{tritree model {model_hash[:8]}}} $core
set_property taxonomy /UserIP $core
set families {{artix7 Production kintex7 Production virtex7 Production zynq Production}}
set_property supported_families $families $core
foreach interface {{s_axis m_axis}} {{
    ipx::associate_bus_interfaces -busif $interface -clock aclk $core
}}
ipx::create_xgui_files $core
ipx::update_checksums $core
ipx::check_integrity $core
ipx::save_core $core
close_project
"""
