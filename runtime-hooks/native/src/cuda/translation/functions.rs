//! What the driver says of each kernel, asked once for each handle.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Once};

use launchtrace_recorder::guard::lock;
use launchtrace_recorder::{
    self as recorder, Api, Details, Geometry, Kernel, KernelId, Parameter, ProcessLocal, Recent, Resources, names,
    work_items,
};

use super::occupancy::occupancy;
use crate::cuda::driver::{Description, Handle, KernelCall, driver};

pub struct Function {
    pub id: KernelId,
    pub description: Description,
}

impl Function {
    pub fn describe(handle: Handle) -> Self {
        static TOO_OLD: Once = Once::new();
        if !driver().describes_parameters() {
            TOO_OLD.call_once(|| recorder::gap("cuda_driver_gives_no_arguments", recorder::now_ns(), Some(0)));
        }
        let mut description = driver().describe_function(handle);
        // The shipper finds the parameters' types in a mangled name, given their number.
        let parameters = &vec![Parameter::default(); description.slots.len()];
        let define = |name| names::kernel(&Kernel { api: Api::Cuda, backend: None, name, label: None, parameters });
        Self { id: description.name.take().as_deref().map_or(KernelId::NONE, define), description }
    }

    /// One that the spool had no room for is described again at its next launch.
    fn remember(self: &Arc<Self>, cache: &mut Recent<Key, Arc<Self>>, key: Key) {
        if self.id != KernelId::NONE {
            cache.insert(key, self.clone(), size_of::<Self>() + size_of_val(&*self.description.slots));
        }
    }

    /// Adds what the function tells to the details of the call's place.
    #[inline]
    pub fn details(&self, call: &KernelCall<'_>, of_place: Details) -> Details {
        let unit = self.description.multiprocessor.as_ref();
        let occupancy = unit.and_then(|unit| occupancy(unit, call.block, &self.resources(call))).unwrap_or_default();
        Details { occupancy, ..of_place }.with_private_memory(self.description.local_bytes)
    }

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
    by_handle: Mutex<Recent<Key, Arc<Function>>>,
    /// Rises whenever a handle may have changed its meaning, which empties the threads' caches.
    generation: AtomicU64,
    has_news: AtomicBool,
}

#[inline]
pub fn functions() -> &'static Functions {
    static FUNCTIONS: ProcessLocal<Functions> = ProcessLocal::new();
    FUNCTIONS.get()
}

thread_local! {
    static CACHE: RefCell<(u64, Recent<Key, Arc<Function>>)> = RefCell::default();
}

impl Functions {
    /// Takes no lock if this thread has met the handle lately.
    #[inline]
    pub fn with<R>(&self, context: Handle, handle: Handle, visit: impl Fn(&Function) -> R) -> R {
        let (key, generation) = ((context, handle), self.generation.load(Acquire));
        let cached = CACHE.try_with(|cache| {
            let (cached_in, functions) = &mut *cache.try_borrow_mut().ok()?;
            if std::mem::replace(cached_in, generation) != generation {
                functions.clear();
            }
            functions.with(&key, |function| visit(function)).or_else(|| {
                let function = self.shared(key);
                function.remember(functions, key);
                Some(visit(&function))
            })
        });
        cached.ok().flatten().unwrap_or_else(|| visit(&self.shared(key)))
    }

    #[cold]
    fn shared(&self, key: Key) -> Arc<Function> {
        if let Some(known) = lock(&self.by_handle).get(&key) {
            return known;
        }
        self.has_news.store(true, Relaxed);
        let function = Arc::new(Function::describe(key.1));
        function.remember(&mut lock(&self.by_handle), key);
        function
    }

    /// Whether a kernel has been launched for the first time since this was last asked.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Relaxed)
    }

    /// The driver gives an unloaded kernel's handle to the next one.
    pub fn forget_handles(&self) {
        lock(&self.by_handle).clear();
        self.generation.fetch_add(1, Release);
    }
}
