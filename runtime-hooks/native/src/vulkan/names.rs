//! The texts and kernels that have been written to the spool.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ash::vk;
use foldhash::HashMap;
use launchtrace_recorder::{self as recorder, KernelId, TextId};

use super::kernels::Signature;
use super::state;
use crate::guard::lock;

/// A program may make up names without end, such as a label for each frame.
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Names {
    texts: Mutex<HashMap<Box<str>, TextId>>,
    kernels: Mutex<HashMap<Signature, KernelId>>,
}

pub fn text(text: &str) -> TextId {
    let mut texts = lock(&state().names.texts);
    texts.get(text).copied().unwrap_or_else(|| {
        let id = recorder::text(text);
        if id != TextId::NONE {
            remember(&mut texts, text.into(), id);
        }
        id
    })
}

pub fn kernel(signature: Signature) -> KernelId {
    let mut kernels = lock(&state().names.kernels);
    kernels.get(&signature).copied().unwrap_or_else(|| {
        let id = signature.define();
        if id != KernelId::NONE {
            remember(&mut kernels, signature, id);
        }
        id
    })
}

fn remember<K: Eq + std::hash::Hash, V>(table: &mut HashMap<K, V>, key: K, value: V) {
    if table.len() >= MAX_REMEMBERED {
        table.clear();
    }
    table.insert(key, value);
}

#[cold]
pub fn error(result: vk::Result) -> TextId {
    let name = format!("{result:?}");
    text(&if name.parse::<i32>().is_ok() { format!("Vulkan error {name}") } else { format!("VK_{name}") })
}

/// The name of a Vulkan function, for paths too hot for [`text`].
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub name: &'static str,
    pub known: &'a AtomicU32,
}

impl Function<'_> {
    #[inline]
    pub fn text(self) -> TextId {
        if TextId(self.known.load(Relaxed)) == TextId::NONE {
            self.known.store(text(self.name).0, Relaxed);
        }
        TextId(self.known.load(Relaxed))
    }
}
