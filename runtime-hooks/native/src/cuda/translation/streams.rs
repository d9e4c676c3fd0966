//! Devices, contexts and streams, and the events that order work across streams.

use std::any::Any;
use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use launchtrace_recorder::guard::lock;
use launchtrace_recorder::{self as recorder, Api, ContextId, DeviceId, ProcessLocal, Queue, QueueId, WorkId};
use smallvec::SmallVec;

use crate::cuda::calls::{LEGACY_STREAM, PER_THREAD_STREAM, Site};
use crate::cuda::driver::{Handle, driver};
use crate::cuda::progress::Track;
use crate::handles::{Handles, Map};

/// Bounds a stream that only ever waits.
const MOST_AWAITED: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Context {
    pub id: ContextId,
    pub device: DeviceId,
}

#[derive(Default)]
pub struct Stream {
    pub queue: QueueId,
    pub context: Handle,
    /// Whatever the mechanism keeps for as long as the stream lasts.
    pub attachment: OnceLock<Box<dyn Any + Send + Sync>>,
    /// Made when the stream first gets work.
    pub track: OnceLock<Arc<Track>>,
    /// False only while there is surely none.
    pub has_unmarked_work: AtomicBool,
    last_work: AtomicU64,
    /// The work on other streams that this one's next work waits for.
    awaited: Mutex<SmallVec<[WorkId; 4]>>,
    is_awaiting: AtomicBool,
}

impl Stream {
    /// Makes what `record` records, given what it waits for, the stream's last work.
    #[inline]
    pub fn enqueue(&self, record: impl FnOnce(&[WorkId]) -> WorkId) -> WorkId {
        let is_awaiting = self.is_awaiting.load(Relaxed) && self.is_awaiting.swap(false, Acquire);
        let awaited = is_awaiting.then(|| std::mem::take(&mut *lock(&self.awaited)));
        let work = record(awaited.as_deref().unwrap_or_default());
        self.last_work.store(work.0, Relaxed);
        work
    }
}

/// The context and the stream's handle, since the default streams' handles are the same in all.
type Key = (Handle, Handle);

#[derive(Default)]
pub struct Streams {
    devices: Mutex<Map<u32, DeviceId>>,
    contexts: Mutex<Map<Handle, Context>>,
    streams: Mutex<Map<Key, Arc<Stream>>>,
    events: Handles<WorkId>,
    /// Never fewer than there are, so that at zero the driver need not be asked.
    captures: AtomicU32,
    /// Rises whenever a handle may have changed its meaning, which empties the threads' caches.
    generation: AtomicU64,
}

#[inline]
pub fn streams() -> &'static Streams {
    static STREAMS: ProcessLocal<Streams> = ProcessLocal::new();
    STREAMS.get()
}

thread_local! {
    static CACHE: RefCell<(u64, Map<Key, Arc<Stream>>)> = RefCell::default();
    static OWN_STREAMS: RefCell<Map<ContextId, Arc<Stream>>> = RefCell::default();
}

impl Streams {
    /// Takes no lock if this thread has met the stream before.
    #[inline]
    pub fn with<R>(&self, site: Site, stream: Handle, visit: impl Fn(&Stream) -> R) -> R {
        let (key, generation) = ((site.context, stream), self.generation.load(Acquire));
        let cached = CACHE.try_with(|cache| {
            let (cached_in, streams) = &mut *cache.try_borrow_mut().ok()?;
            if std::mem::replace(cached_in, generation) != generation {
                streams.clear();
            }
            Some(visit(streams.entry(key).or_insert_with(|| self.shared(site, stream))))
        });
        cached.ok().flatten().unwrap_or_else(|| visit(&self.shared(site, stream)))
    }

    #[cold]
    fn shared(&self, site: Site, handle: Handle) -> Arc<Stream> {
        let is_default = matches!(handle, LEGACY_STREAM | PER_THREAD_STREAM);
        let owner = if is_default { site.context } else { driver().context_of_stream(handle).unwrap_or(site.context) };
        let context = self.context(site, owner);
        let define = |label| {
            let queue =
                Queue { api: Api::Cuda, device: context.device, context: context.id, in_order: Some(true), label };
            Arc::new(Stream { queue: recorder::queue(&queue), context: owner, ..Stream::default() })
        };
        if handle == PER_THREAD_STREAM {
            let define = || define(Some("per-thread default stream"));
            let own = OWN_STREAMS.try_with(|own| own.borrow_mut().entry(context.id).or_insert_with(define).clone());
            return own.unwrap_or_else(|_| define());
        }
        let label = is_default.then_some("default stream");
        lock(&self.streams).entry((owner, handle)).or_insert_with(|| define(label)).clone()
    }

    pub fn context(&self, site: Site, handle: Handle) -> Context {
        if handle == 0 {
            return Context::default();
        }
        if let Some(known) = lock(&self.contexts).get(&handle) {
            return *known;
        }
        let device = (site.device_of)(handle).map_or(DeviceId::NONE, |ordinal| self.device(ordinal));
        *lock(&self.contexts).entry(handle).or_insert_with(|| Context { id: recorder::context(), device })
    }

    fn device(&self, ordinal: u32) -> DeviceId {
        driver().describe_device(ordinal, |device| {
            *lock(&self.devices).entry(ordinal).or_insert_with(|| recorder::device(Api::Cuda, device))
        })
    }

    /// A stream that the program made and has used.
    pub fn known(&self, handle: Handle) -> Option<Arc<Stream>> {
        lock(&self.streams).iter().find(|(key, _)| key.1 == handle).map(|(_, stream)| stream.clone())
    }

    pub fn destroy(&self, stream: Handle) {
        lock(&self.streams).retain(|key, _| key.1 != stream);
        self.generation.fetch_add(1, Release);
    }

    pub fn destroy_context(&self, context: Handle) {
        lock(&self.contexts).remove(&context);
        lock(&self.streams).retain(|_, stream| stream.context != context);
        self.generation.fetch_add(1, Release);
    }

    pub fn begin_capture(&self) {
        self.captures.fetch_add(1, Relaxed);
    }

    pub fn end_capture(&self) {
        _ = self.captures.try_update(Relaxed, Relaxed, |captures| captures.checked_sub(1));
    }

    #[inline]
    pub fn may_be_capturing(&self) -> bool {
        self.captures.load(Relaxed) > 0
    }

    /// Whether work for `stream` goes into a graph, and so does not run now.
    #[inline]
    pub fn is_capturing(&self, stream: Handle) -> bool {
        self.may_be_capturing() && driver().is_capturing(stream)
    }

    pub fn record_event(&self, site: Site, stream: Handle, event: Handle) {
        let last = || self.with(site, stream, |stream| WorkId(stream.last_work.load(Relaxed)));
        self.events.insert(event, if self.is_capturing(stream) { WorkId::NONE } else { last() });
    }

    /// The last work that was queued before the event was recorded.
    pub fn work_before(&self, event: Handle) -> Option<WorkId> {
        self.events.get(event).filter(|work| *work != WorkId::NONE)
    }

    pub fn await_event(&self, site: Site, stream: Handle, event: Handle) {
        let Some(work) = self.work_before(event).filter(|_| !self.is_capturing(stream)) else { return };
        self.with(site, stream, |stream| {
            let mut awaited = lock(&stream.awaited);
            if awaited.len() == MOST_AWAITED {
                awaited.remove(0);
            }
            if !awaited.contains(&work) {
                awaited.push(work);
            }
            stream.is_awaiting.store(true, Release);
        });
    }

    pub fn destroy_event(&self, event: Handle) {
        self.events.release(event);
    }
}
