//! The names of kernels, functions and errors, each written to the spool once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ash::vk;
use foldhash::HashMap;
use launchtrace_recorder::{self as recorder, KernelId, TextId};

use super::kernels::Signature;
use super::state;
use crate::guard::lock;
use crate::texts::text;

/// A program may make up names without end, such as a pipeline's for each frame.
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Names {
    kernels: Mutex<HashMap<Signature, KernelId>>,
}

pub fn kernel(signature: Signature) -> KernelId {
    let mut kernels = lock(&state().names.kernels);
    kernels.get(&signature).copied().unwrap_or_else(|| {
        let id = signature.define();
        if id != KernelId::NONE {
            if kernels.len() >= MAX_REMEMBERED {
                kernels.clear();
            }
            kernels.insert(signature, id);
        }
        id
    })
}

#[cold]
pub fn error(result: vk::Result) -> TextId {
    let name = format!("{result:?}");
    text(&if name.parse::<i32>().is_ok() { format!("Vulkan error {name}") } else { format!("VK_{name}") })
}

/// The name of a Vulkan function, whose id a command buffer can keep.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub name: &'static str,
    pub known: &'a AtomicU32,
}

impl Function<'_> {
    #[inline]
    pub fn text(self) -> TextId {
        if TextId(self.known.load(Relaxed)) == TextId::NONE {
            self.known.store(recorder::text(self.name).0, Relaxed);
        }
        TextId(self.known.load(Relaxed))
    }
}
