//! Asks the system's Vulkan loader for its devices.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;

use anyhow::{Context, Result, ensure};
use ash::vk;

const NO_DEVICE: &str =
    "no device: install your GPU's Vulkan driver, or without a GPU `apt install mesa-vulkan-drivers`";

pub fn devices() -> Result<Vec<String>> {
    // SAFETY: the loader is never unloaded, and the instance outlives every use of its devices.
    let names: Vec<_> = unsafe {
        let loader = ManuallyDrop::new(ash::Entry::load().ok().context("no loader: `apt install libvulkan1`")?);
        let instance = loader.create_instance(&vk::InstanceCreateInfo::default(), None).ok().context(NO_DEVICE)?;
        let describe = |device| {
            let properties = instance.get_physical_device_properties(device);
            let families = instance.get_physical_device_queue_family_properties(device);
            let is_timed = families.iter().any(|family| family.timestamp_valid_bits > 0);
            let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
            format!("{name}{}", if is_timed { "" } else { ", with no device times" })
        };
        let names = instance.enumerate_physical_devices().unwrap_or_default().into_iter().map(describe).collect();
        instance.destroy_instance(None);
        names
    };
    ensure!(!names.is_empty(), NO_DEVICE);
    Ok(names)
}
