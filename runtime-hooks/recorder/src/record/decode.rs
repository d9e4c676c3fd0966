//! From bytes back to the vocabulary. A traced program can scribble on its spool, so any bytes may
//! come: what makes no sense gives `None`.

use super::*;

/// What launches and commands have in common.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    pub id: WorkId,
    pub queued_ns: u64,
    /// How long the definition stream was then, which tells what was allocated.
    pub definitions: u64,
    pub thread_id: u32,
    pub queue: QueueId,
    pub scope: Scope,
    /// Whether the wait list was longer than [`MAX_WAITS`].
    pub waits_cut: bool,
    waits: &'a [u8],
}

impl Work<'_> {
    pub fn waits_for(&self) -> impl Iterator<Item = WorkId> {
        self.waits.chunks_exact(8).map(bytemuck::pod_read_unaligned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub kernel: KernelId,
    pub label: TextId,
    pub geometry: Geometry,
    pub argument_count: u32,
    pub resources: Resources,
    pub details: Details,
}

/// A launch's shape and arguments, undecoded so that repeats can be told by their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchBody<'a> {
    pub shape: ShapeBytes<'a>,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShapeBytes<'a>(&'a [u8]);

impl ShapeBytes<'_> {
    pub fn kernel(self) -> KernelId {
        Reader(self.0).get().unwrap_or_default()
    }

    pub fn decode(self) -> Shape {
        let mut bytes = Reader(self.0);
        let shape: LaunchShape = bytes.get().unwrap_or(LaunchShape::zeroed());
        let geometry = Geometry {
            dimensions: shape.dimensions,
            global: (shape.flags & HAS_GLOBAL != 0).then_some(shape.global),
            local: (shape.flags & HAS_LOCAL != 0).then_some(shape.local),
            offset: (shape.flags & HAS_OFFSET != 0).then(|| bytes.get()).flatten().unwrap_or_default(),
        };
        let stored: StoredResources =
            (shape.flags & HAS_RESOURCES != 0).then(|| bytes.get()).flatten().unwrap_or([u32::MAX; 5]);
        let [registers, shared_memory_bytes, cluster_x, ..] =
            stored.map(|number| (number != u32::MAX).then_some(number));
        let resources =
            Resources { registers, shared_memory_bytes, cluster: cluster_x.map(|x| [x, stored[3], stored[4]]) };
        let (kernel, label, argument_count, details) =
            (shape.kernel, shape.label, shape.argument_count, bytes.details());
        Shape { kernel, label, geometry, argument_count, resources, details }
    }
}

/// An argument as it was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordedArgument<'a> {
    pub argument: Argument<'a>,
    /// The size of its value, whose bytes may have been cut or withheld.
    pub value_size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arguments<'a>(&'a [u8]);

impl<'a> Arguments<'a> {
    pub fn iter(self) -> impl Iterator<Item = RecordedArgument<'a>> {
        let mut bytes = Reader(self.0);
        std::iter::from_fn(move || bytes.argument())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Launch(Work<'a>, LaunchBody<'a>),
    /// The command's own wait list and scope are empty; the work has them.
    Command(Work<'a>, Command<'a>, Details, Option<Replay>),
    End {
        work: WorkId,
        seen_ns: u64,
        ending: Ending,
    },
    Counters(WorkId, Counters),
    Resize {
        work: WorkId,
        global: [u64; 3],
    },
    Synchronized {
        drained: Drained,
        thread_id: u32,
        began_ns: u64,
    },
    Calibration {
        device: DeviceId,
        device_ns: u64,
        host_before_ns: u64,
        host_after_ns: u64,
    },
    OpenRange {
        range: RangeId,
        name: TextId,
        parent: Scope,
        thread_id: u32,
        now_ns: u64,
    },
    CloseRange {
        range: RangeId,
        now_ns: u64,
    },
    Collective {
        launch: WorkId,
        now_ns: u64,
        collective: Collective,
    },
    HostSample(HostSample),
    Passed {
        work: WorkId,
        queue: QueueId,
        thread_id: u32,
    },
    Standing(WorkId, Standing),
    /// Of a kind that was added after this reader was built.
    Unknown,
}

#[derive(Clone, Debug)]
pub enum Definition<'a> {
    Text(TextId, &'a str),
    /// The kernel's own `parameters` is empty.
    Kernel(KernelId, Kernel<'a>, Vec<Parameter<'a>>),
    Device(DeviceId, Api, Device<'a>),
    Queue(QueueId, Queue<'a>),
    Allocation {
        id: AllocationId,
        allocation: Allocation<'a>,
        details: Details,
        now_ns: u64,
    },
    /// By `address` if the id is none.
    Free {
        id: AllocationId,
        address: u64,
        now_ns: u64,
    },
    AllocationLabel(AllocationId, &'a str),
    Gap {
        reason: &'a str,
        what: &'a str,
        began_ns: u64,
        ended_ns: u64,
        count: Option<u64>,
    },
    /// Its nodes, to be read with [`events`].
    Graph(GraphId, &'a [u8]),
    /// The graph or text with this id is no longer needed.
    Retirement(u32),
    KernelSource(KernelId, &'a str),
    Module(u32, Module<'a>),
    /// Innermost first. `is_cut` if the outermost are missing.
    Stack {
        id: StackId,
        frames: Vec<Frame>,
        is_cut: bool,
    },
    /// Allocations or releases were dropped before this point. An older hook does not say which.
    MemoryLost(Option<Touched>),
    /// Of a kind that was added after this reader was built.
    Unknown,
}

/// The events in `bytes`, with `None` for a damaged stretch.
pub fn events(mut bytes: &[u8]) -> impl Iterator<Item = Option<Event<'_>>> {
    std::iter::from_fn(move || {
        let size = Reader(bytes).get::<u16>()?;
        Some(next_record(&mut bytes, 2, size.into()).and_then(|mut record| record.event()))
    })
}

/// How many of `bytes` are whole events, and how many of those are launches, commands and ranges.
#[cfg(target_os = "linux")]
pub(crate) fn count_classes(all: &[u8]) -> (usize, [u64; 3]) {
    let (mut bytes, mut whole, mut counts) = (all, 0, [0; 3]);
    while let Some(record) = Reader(bytes).get::<u16>().and_then(|size| next_record(&mut bytes, 2, size.into())) {
        whole = all.len() - bytes.len();
        match record.0[0] {
            event_kind::LAUNCH => counts[0] += 1,
            event_kind::COMMAND => counts[1] += 1,
            event_kind::OPEN_RANGE => counts[2] += 1,
            event_kind::REPLAY => {
                counts[0] += u64::from(Reader(&record.0[1..]).get::<u32>().unwrap_or(0));
                counts[1] += 1;
            }
            _ => {}
        }
    }
    (whole, counts)
}

/// The definitions in `bytes`, each with the offset of its end, and `None` for a damaged stretch.
pub fn definitions(all: &[u8]) -> impl Iterator<Item = (usize, Option<Definition<'_>>)> {
    let mut bytes = all;
    std::iter::from_fn(move || {
        let size = Reader(bytes).get::<u32>()?;
        let definition = next_record(&mut bytes, 4, size as usize).and_then(|mut record| record.definition());
        Some((all.len() - bytes.len(), definition))
    })
}

/// Takes a record off the front of `bytes`. After a wrong size nothing more can be read.
#[inline]
fn next_record<'a>(bytes: &mut &'a [u8], size_width: usize, size: usize) -> Option<Reader<'a>> {
    let (record, rest) = std::mem::take(bytes).split_at_checked(size).filter(|_| size > size_width)?;
    *bytes = rest;
    Some(Reader(&record[size_width..]))
}

fn present(number: u64) -> Option<u64> {
    (number != ABSENT).then_some(number)
}

/// To this reader, an API that was added later is a runtime like any other that it has no hook for.
fn api_of(code: u8) -> Api {
    Api::from_code(code).unwrap_or(Api::Custom)
}

fn tristate(code: u8) -> Option<bool> {
    (code < 2).then_some(code == 1)
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    #[inline]
    fn get<T: Pod>(&mut self) -> Option<T> {
        self.take(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    fn number<T: TryFrom<u64>>(&mut self) -> Option<Option<T>> {
        Some(present(self.get()?).and_then(|number| number.try_into().ok()))
    }

    fn text(&mut self) -> Option<Option<&'a str>> {
        match self.get::<u32>()? {
            u32::MAX => Some(None),
            length => str::from_utf8(self.take(length as usize)?).ok().map(Some),
        }
    }

    #[inline]
    fn work(&mut self) -> Option<Work<'a>> {
        let head: WorkHead = self.get()?;
        Some(Work {
            id: head.id,
            queued_ns: head.queued_ns,
            definitions: head.definitions,
            thread_id: head.thread_id,
            queue: head.queue,
            scope: if head.flags & HAS_SCOPE != 0 { self.get()? } else { Scope::default() },
            waits_cut: head.flags & WAITS_CUT != 0,
            waits: self.take(8 * usize::from(head.waits))?,
        })
    }

    /// What the writer did not know of is unknown, and what this reader does not know of is passed over.
    fn details(&mut self) -> Details {
        let (mut details, written) = (Details::zeroed(), self.get::<u8>().and_then(|size| self.take(size.into())));
        bytemuck::bytes_of_mut(&mut details)
            .iter_mut()
            .zip(written.unwrap_or_default())
            .for_each(|(to, from)| *to = *from);
        details
    }

    fn frame(&mut self) -> Option<Frame> {
        match self.get::<u8>()? {
            0 => Some(Frame::Python { file: self.get()?, function: self.get()?, line: self.get()? }),
            1 => Some(Frame::Native { module: self.get()?, address: self.get()? }),
            _ => None,
        }
    }

    fn place(&mut self) -> Option<Place> {
        Some(match self.get()? {
            argument_kind::POINTER => Place::Pointer(self.get()?),
            argument_kind::BUFFER => Place::Allocation { allocation: self.get()?, offset: self.number()? },
            _ => Place::None,
        })
    }

    fn command(&mut self, replay: Option<Replay>) -> Option<Event<'a>> {
        let work = self.work()?;
        let [api, kind, blocking] = self.get()?;
        let command = Command {
            blocking: tristate(blocking),
            name: self.get()?,
            bytes: self.number()?,
            source: self.place()?,
            destination: self.place()?,
            ..Command::new(api_of(api), CommandKind::from_code(kind).unwrap_or(CommandKind::Other), work.queue)
        };
        Some(Event::Command(work, command, self.details(), replay))
    }

    #[inline]
    fn event(&mut self) -> Option<Event<'a>> {
        use event_kind::*;
        Some(match self.get()? {
            LAUNCH => {
                let work = self.work()?;
                let flags = self.clone().get::<LaunchShape>()?.flags;
                let part = |flag: u8, size: usize| if flags & flag != 0 { size } else { 0 };
                let parts = part(HAS_OFFSET, size_of::<[u64; 3]>()) + part(HAS_RESOURCES, size_of::<StoredResources>());
                let fixed = size_of::<LaunchShape>() + parts;
                let details = if flags & HAS_DETAILS != 0 { 1 + usize::from(*self.0.get(fixed)?) } else { 0 };
                let shape = self.take(fixed + details)?;
                Event::Launch(work, LaunchBody { shape: ShapeBytes(shape), arguments: Arguments(self.0) })
            }
            COMMAND => self.command(None)?,
            REPLAY => {
                let (node_count, graph, [is_timed, _kind]) = (self.get::<u32>()?, self.get()?, self.get::<[u8; 2]>()?);
                self.command(Some(Replay {
                    graph,
                    node_count: node_count.min(MAX_NODES),
                    nodes_are_timed: is_timed != 0,
                }))?
            }
            END => {
                let (work, seen_ns) = (self.get()?, self.get()?);
                let [source, on_device, failed]: [u8; 3] = self.get()?;
                let ending = Ending {
                    source: TimingSource::from_code(source).unwrap_or(TimingSource::Unsupported),
                    clock: if on_device != 0 { Clock::Device } else { Clock::Host },
                    error: (failed != 0).then_some(self.get()?),
                    times: self.get()?,
                };
                Event::End { work, seen_ns, ending }
            }
            COUNTERS => Event::Counters(self.get()?, self.get()?),
            RESIZE => Event::Resize { work: self.get()?, global: self.get()? },
            SYNCHRONIZED => Event::Synchronized {
                began_ns: self.get()?,
                thread_id: self.get()?,
                drained: match self.get::<u8>()? {
                    0 => Drained::Queue(self.get()?),
                    _ => Drained::Context(self.get()?),
                },
            },
            CALIBRATION => Event::Calibration {
                device: self.get()?,
                device_ns: self.get()?,
                host_before_ns: self.get()?,
                host_after_ns: self.get()?,
            },
            OPEN_RANGE => Event::OpenRange {
                range: self.get()?,
                now_ns: self.get()?,
                thread_id: self.get()?,
                name: self.get()?,
                parent: self.get()?,
            },
            CLOSE_RANGE => Event::CloseRange { range: self.get()?, now_ns: self.get()? },
            COLLECTIVE => Event::Collective {
                launch: self.get()?,
                now_ns: self.get()?,
                collective: Collective {
                    communicator: self.get()?,
                    sequence: self.number()?,
                    bytes: self.number()?,
                    operation: self.get()?,
                    rank: self.get()?,
                    ranks: self.get()?,
                },
            },
            PASSED => Event::Passed { work: self.get()?, queue: self.get()?, thread_id: self.get()? },
            STANDING => {
                Event::Standing(self.get()?, if self.get::<u8>()? == 0 { Standing::UnderWay } else { Standing::Over })
            }
            HOST_SAMPLE => Event::HostSample(HostSample {
                sampled_ns: self.get()?,
                thread_id: self.get()?,
                stack: self.get()?,
                is_running: self.get::<u8>()? != 0,
            }),
            kind => (kind < FIRST_INVALID_KIND && kind != 0).then_some(Event::Unknown)?,
        })
    }

    fn argument(&mut self) -> Option<RecordedArgument<'a>> {
        use argument_kind::*;
        let kind = self.get()?;
        let value_size = if matches!(kind, SCALAR | STRUCT | UNTYPED | WITHHELD) { self.get()? } else { 0u32 };
        let kept = (value_size as usize).min(MAX_VALUE_BYTES);
        let argument = match kind {
            UNKNOWN => Argument::Unknown,
            SAMPLER => Argument::Sampler,
            WITHHELD => Argument::Scalar(&[]),
            SCALAR => Argument::Scalar(self.take(kept)?),
            STRUCT => Argument::Struct(self.take(kept)?),
            UNTYPED => Argument::Untyped(self.take(kept)?),
            POINTER => Argument::Pointer(self.get()?),
            TIED_POINTER => {
                Argument::TiedPointer { address: self.get()?, allocation: self.get()?, offset: self.get()? }
            }
            LOCAL => Argument::Local(self.get()?),
            IMAGE => Argument::Image { allocation: self.get()?, size: self.number()? },
            BUFFER => Argument::Buffer { allocation: self.get()?, offset: self.get()?, size: self.number()? },
            DYNAMIC_BUFFER => Argument::DynamicBuffer {
                allocation: self.get()?,
                offset: self.get()?,
                size: self.number()?,
                dynamic_offset: self.get()?,
            },
            FIRST_SIZED.. => self.get::<u32>().and_then(|size| self.take(size as usize)).map(|_| Argument::Unknown)?,
        };
        Some(RecordedArgument { argument, value_size })
    }

    fn spans(&mut self) -> Option<touched::Spans> {
        (0..self.get::<u32>()?).map(|_| self.get()).collect::<Option<_>>().map(touched::Spans)
    }

    fn parameter(&mut self) -> Option<Parameter<'a>> {
        Some(Parameter {
            name: self.text()?,
            type_name: self.text()?,
            scalar: self.get().map(|[element, lanes]: [u8; 2]| Some((ScalarType::from_code(element)?, lanes)))?,
            group: self.number()?,
            binding: self.number()?,
        })
    }

    fn definition(&mut self) -> Option<Definition<'a>> {
        use definition_kind::*;
        Some(match self.get()? {
            TEXT => Definition::Text(self.get()?, self.text()??),
            KERNEL => {
                let id = self.get()?;
                let kernel = Kernel {
                    api: api_of(self.get()?),
                    backend: Api::from_code(self.get()?),
                    name: self.text()??,
                    label: self.text()?,
                    parameters: &[],
                };
                Definition::Kernel(id, kernel, std::iter::from_fn(|| self.parameter()).collect())
            }
            DEVICE => Definition::Device(
                self.get()?,
                api_of(self.get()?),
                Device {
                    name: self.text()?,
                    vendor: self.text()?,
                    driver: self.text()?,
                    uuid: Some(self.get()?).filter(|uuid| *uuid != [0; 16]),
                    pci_address: self.text()?,
                    compute_units: self.number()?,
                    memory_bytes: self.number()?,
                    // Older spools end the record before it.
                    subgroup_size: self.number().flatten(),
                },
            ),
            QUEUE => Definition::Queue(
                self.get()?,
                Queue {
                    device: self.get()?,
                    context: self.get()?,
                    api: api_of(self.get()?),
                    in_order: tristate(self.get()?),
                    label: self.text()?,
                },
            ),
            ALLOCATION => Definition::Allocation {
                id: self.get()?,
                now_ns: self.get()?,
                allocation: Allocation {
                    kind: AllocationKind::from_code(self.get()?)?,
                    size: self.number()?,
                    address: self.number()?,
                    device: self.get()?,
                    label: self.text()?,
                },
                details: self.details(),
            },
            FREE => Definition::Free { id: self.get()?, address: self.get()?, now_ns: self.get()? },
            ALLOCATION_LABEL => Definition::AllocationLabel(self.get()?, self.text()??),
            GAP => Definition::Gap {
                reason: self.text()??,
                began_ns: self.get()?,
                ended_ns: self.get()?,
                count: self.number()?,
                what: self.text().flatten().unwrap_or("launches"),
            },
            MODULE => {
                let (id, path, inode, length) = (self.get()?, self.text()??, self.get()?, self.get::<u8>()?);
                Definition::Module(id, Module { path, inode, build_id: self.take(length.into())? })
            }
            STACK => {
                let (id, count, is_cut) = (self.get()?, self.get::<u32>()?, self.get::<u8>()? != 0);
                Definition::Stack { id, is_cut, frames: (0..count).map(|_| self.frame()).collect::<Option<_>>()? }
            }
            GRAPH => Definition::Graph(self.get()?, self.0),
            KERNEL_SOURCE => Definition::KernelSource(self.get()?, self.text()??),
            RETIREMENT => Definition::Retirement(self.get()?),
            MEMORY_LOST => Definition::MemoryLost(
                self.spans().zip(self.spans()).map(|(addresses, ids)| Touched { addresses, ids }),
            ),
            kind => (kind < FIRST_INVALID_KIND && kind != 0).then_some(Definition::Unknown)?,
        })
    }
}
