//! Making sure that wgpu has an adapter, judged from the files that the Vulkan loader reads.

use std::path::Path;
use std::{env, fs};

use anyhow::Result;

use crate::{apt, shell};

const DRIVER_FOLDERS: [&str; 3] = [
    "/etc/vulkan/icd.d",
    "/usr/local/share/vulkan/icd.d",
    "/usr/share/vulkan/icd.d",
];

/// Variables with which a user names drivers outside those folders.
const DRIVER_VARIABLES: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];

/// Device nodes of Mesa's GPUs, NVIDIA's, and those that WSL passes through.
const GPU_NODES: [&str; 3] = ["/dev/dri/renderD128", "/dev/nvidiactl", "/dev/dxg"];

/// Installs lavapipe, Mesa's software Vulkan driver, on a Linux machine that has no adapter.
/// Other systems come with a graphics API that wgpu can use.
pub fn ensure_adapter() -> Result<()> {
    if !cfg!(target_os = "linux") || (has_loader() && has_driver()) {
        return Ok(());
    }
    apt::install(
        &["libvulkan1", "mesa-vulkan-drivers"],
        "wgpu has no adapter here, so it needs the software Vulkan driver",
    )
}

fn has_loader() -> bool {
    // Debian keeps /sbin off an ordinary user's PATH.
    ["ldconfig", "/sbin/ldconfig"]
        .iter()
        .find_map(|ldconfig| shell::probe(ldconfig, &["-p"]))
        .is_some_and(|libraries| libraries.contains("libvulkan.so.1"))
}

fn has_driver() -> bool {
    if DRIVER_VARIABLES.iter().any(|v| env::var_os(v).is_some()) {
        return true;
    }
    // A hardware driver is often installed with no card for it to drive.
    let has_gpu = GPU_NODES.iter().any(|node| Path::new(node).exists());
    DRIVER_FOLDERS
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .any(|manifest| has_gpu || manifest.file_name().to_string_lossy().starts_with("lvp_"))
}
