//! What the driver says of each kernel, asked once for each handle.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, Once};

use launchtrace_recorder::{self as recorder, Api, Geometry, Kernel, KernelId, Parameter, Resources, work_items};

use super::calls::{Handle, KernelCall};
use super::ffi::driver;
use super::{Map, state};
use crate::guard::lock;

/// Where a parameter lies in a kernel's packed arguments.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: usize,
    pub size: usize,
}

#[derive(Default)]
pub struct Description {
    pub name: Option<String>,
    pub slots: Vec<Slot>,
    pub registers: Option<u32>,
    pub static_shared_bytes: Option<u32>,
    /// The cluster size that the kernel was compiled for.
    pub cluster: Option<[u32; 3]>,
}

pub struct Function {
    pub id: KernelId,
    pub description: Description,
}

impl Function {
    pub fn resources(&self, call: &KernelCall<'_>) -> Resources {
        let Description { registers, static_shared_bytes, cluster, .. } = self.description;
        let shared_memory_bytes = static_shared_bytes.map(|bytes| bytes.saturating_add(call.dynamic_shared_bytes));
        Resources { registers, shared_memory_bytes, cluster: call.cluster.or(cluster) }
    }
}

#[inline]
pub fn geometry(call: &KernelCall<'_>) -> Geometry {
    Geometry::from_sizes(work_items(call.grid, call.block), call.block, [0; 3])
}

/// A `CUkernel` is one handle for all contexts, whose devices may differ.
type Key = (Handle, Handle);

#[derive(Default)]
pub struct Functions {
    by_handle: Mutex<Map<Key, Arc<Function>>>,
    by_name: Mutex<Map<(String, usize), KernelId>>,
}

thread_local! {
    static CACHE: RefCell<(u64, Map<Key, Arc<Function>>)> = RefCell::default();
}

impl Functions {
    /// Takes no lock if this thread has met the handle before.
    #[inline]
    pub fn with<R>(&self, context: Handle, handle: Handle, visit: impl Fn(&Function) -> R) -> R {
        let (key, generation) = ((context, handle), state().generation.load(Acquire));
        let cached = CACHE.try_with(|cache| {
            let (cached_in, functions) = &mut *cache.try_borrow_mut().ok()?;
            if std::mem::replace(cached_in, generation) != generation {
                functions.clear();
            }
            if let Some(function) = functions.get(&key) {
                return Some(visit(function));
            }
            let function = self.shared(key);
            if function.id != KernelId::NONE {
                functions.insert(key, function.clone());
            }
            Some(visit(&function))
        });
        cached.ok().flatten().unwrap_or_else(|| visit(&self.shared(key)))
    }

    #[cold]
    fn shared(&self, key: Key) -> Arc<Function> {
        if let Some(known) = lock(&self.by_handle).get(&key) {
            return known.clone();
        }
        let function = Arc::new(self.describe(key.1));
        if function.id != KernelId::NONE {
            lock(&self.by_handle).insert(key, function.clone());
        }
        function
    }

    pub fn describe(&self, handle: Handle) -> Function {
        static TOO_OLD: Once = Once::new();
        if !driver().describes_parameters() {
            TOO_OLD.call_once(|| recorder::gap("cuda_driver_gives_no_arguments", recorder::now_ns(), Some(0)));
        }
        let description = driver().describe_function(handle);
        let id = description.name.as_deref().map_or(KernelId::NONE, |name| self.define(name, description.slots.len()));
        Function { id, description }
    }

    /// The shipper finds the parameters' types in a mangled name, given their number.
    fn define(&self, name: &str, parameter_count: usize) -> KernelId {
        let mut by_name = lock(&self.by_name);
        let id = by_name.entry((name.into(), parameter_count)).or_default();
        if *id == KernelId::NONE {
            let parameters = &vec![Parameter::default(); parameter_count];
            *id = recorder::kernel(&Kernel { api: Api::Cuda, backend: None, name, label: None, parameters });
        }
        *id
    }

    /// The driver gives an unloaded kernel's handle to the next one.
    pub fn forget_handles(&self) {
        lock(&self.by_handle).clear();
        state().generation.fetch_add(1, Release);
    }
}
