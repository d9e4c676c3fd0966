//! Keeps a copy of each executable graph's kernel nodes, and records its replays.
//!
//! The driver cannot be asked about an executable graph, and the program may destroy its source at
//! once. So the nodes are read at instantiation, and every later change is applied to the copy.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use launchtrace_recorder::guard::lock;
use launchtrace_recorder::{
    self as recorder, Api, Argument, Command, CommandKind, Details, Geometry, GraphId, KernelId, Node, ProcessLocal,
    Resources, WorkId, names, stack,
};

use super::collectives::Exchange;
use super::functions::{Function, geometry};
use super::origins;
use super::streams::Stream;
use crate::cuda::calls::Site;
use crate::cuda::driver::{GraphNode, Handle, KernelCall, driver};
use crate::cuda::progress::{GraphMarks, NodeMarks, NodeRows};
use crate::handles::{Handles, Map};

/// What an update can change of a node.
pub struct Content {
    pub kernel: KernelId,
    pub geometry: Geometry,
    pub resources: Resources,
    pub details: Details,
    exchange: Option<Arc<Exchange>>,
    pub arguments: Vec<Option<Box<[u8]>>>,
}

impl Content {
    /// `node` is the handle in the source graph.
    pub fn copy(node: Handle, call: &KernelCall<'_>) -> Self {
        let (function, origin) = (Function::describe(call.function), origins::of(node));
        let owned = |argument| if let Argument::Untyped(bytes) = argument { Some(Box::from(bytes)) } else { None };
        Self {
            kernel: function.id,
            geometry: geometry(call),
            resources: function.resources(call),
            details: function.details(call, Details { stack: origin.stack, ..Details::default() }),
            exchange: origin.exchange,
            arguments: call.values.arguments(&function.description.slots).map(owned).collect(),
        }
    }
}

/// Where each of a graph's kernels comes in a replay, by the mechanism's id for its node.
pub struct NodePositions {
    by_id: Map<u64, u32>,
    count: u32,
    /// False if a conditional node may run further kernels.
    pub are_all: bool,
}

impl NodePositions {
    pub fn new(ids: impl Iterator<Item = Option<u64>>, are_all: bool) -> Self {
        let mut positions = Self { by_id: Map::default(), count: 0, are_all };
        for id in ids {
            positions.by_id.extend(id.map(|id| (id, positions.count)));
            positions.count += 1;
        }
        positions
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn of(&self, id: u64) -> Option<u32> {
        self.by_id.get(&id).copied()
    }
}

struct KernelNode {
    id: u64,
    /// The program names a node by its handle in the source graph.
    source: Handle,
    /// The child-graph nodes that it lies in.
    ancestors: Vec<Handle>,
    /// The id by which the mechanism knows it.
    traced_as: Option<u64>,
    is_enabled: bool,
    content: Content,
}

#[derive(Clone)]
struct Version {
    id: GraphId,
    positions: Arc<NodePositions>,
    marks: Option<Arc<NodeMarks>>,
    /// Each with its node's place in a replay, from 1.
    exchanges: Arc<[(u64, Arc<Exchange>)]>,
}

#[derive(Default)]
struct Graph {
    nodes: Vec<KernelNode>,
    marks: Option<Arc<GraphMarks>>,
    /// The device decides how often such a node's body runs.
    has_conditional_node: bool,
    /// A gap says that such a body has run unseen.
    has_gap: bool,
    /// Defined by the first replay after a change.
    version: Option<Version>,
}

impl Graph {
    fn read(source: Handle) -> Self {
        let mut graph = Self::default();
        graph.add_nodes(source, &[]);
        graph
    }

    fn add_nodes(&mut self, source: Handle, ancestors: &[Handle]) {
        for node in driver().nodes(source) {
            driver().inspect_node(node, |found| match found {
                GraphNode::Kernel(call) => self.nodes.push(KernelNode {
                    id: 0,
                    source: node,
                    ancestors: ancestors.to_vec(),
                    traced_as: None,
                    is_enabled: true,
                    content: Content::copy(node, &call),
                }),
                GraphNode::Child(child) => self.add_nodes(child, &[ancestors, &[node]].concat()),
                GraphNode::Conditional => self.has_conditional_node = true,
                GraphNode::Other => {}
            });
        }
    }

    fn version(&mut self) -> Version {
        if let Some(version) = self.version.as_ref().filter(|version| version.id != GraphId::NONE) {
            return version.clone();
        }
        let enabled = || self.nodes.iter().filter(|node| node.is_enabled);
        let arguments: Vec<Vec<_>> = enabled()
            .map(|node| node.content.arguments.iter())
            .map(|values| values.map(|value| value.as_deref().map_or(Argument::Unknown, Argument::Untyped)).collect())
            .collect();
        let nodes: Vec<_> = enabled()
            .zip(&arguments)
            .map(|(KernelNode { id, content, .. }, arguments)| Node {
                id: *id,
                kernel: content.kernel,
                geometry: content.geometry,
                resources: Some(content.resources),
                arguments,
            })
            .collect();
        let positions = Arc::new(NodePositions::new(enabled().map(|node| node.traced_as), !self.has_conditional_node));
        let id = recorder::graph_with(nodes.iter().zip(enabled().map(|node| node.content.details)));
        let exchanges = (1..).zip(enabled()).filter_map(|(place, node)| Some((place, node.content.exchange.clone()?)));
        let marks = self.marks.as_ref().and_then(|marks| marks.of_rows(enabled().map(|node| node.source)));
        self.version
            .insert(Version { id, positions, marks: marks.map(Arc::new), exchanges: exchanges.collect() })
            .clone()
    }

    fn retire_version(&mut self) {
        if let Some(version) = self.version.take() {
            recorder::retire_graph(version.id);
        }
    }
}

pub struct Replayed {
    pub work: WorkId,
    /// `u32::MAX` if that is not known.
    pub kernels: u32,
    pub node_rows: Option<Box<NodeRows>>,
    /// Their positions, if the mechanism is to time each.
    pub timed_nodes: Option<Arc<NodePositions>>,
}

#[derive(Default)]
pub struct Graphs {
    graphs: Handles<Arc<Mutex<Graph>>>,
    last_node_id: AtomicU64,
}

pub fn graphs() -> &'static Graphs {
    static GRAPHS: ProcessLocal<Graphs> = ProcessLocal::new();
    GRAPHS.get()
}

impl Graphs {
    pub fn instantiate(&self, handle: Handle, source: Handle, marks: Option<GraphMarks>) {
        let mut graph = Graph { marks: marks.map(Arc::new), ..Graph::read(source) };
        graph.nodes.iter_mut().for_each(|node| node.id = self.last_node_id.fetch_add(1, Relaxed) + 1);
        self.graphs.insert(handle, Arc::new(Mutex::new(graph)));
    }

    pub fn marks(&self, handle: Handle) -> Option<Arc<GraphMarks>> {
        lock(&*self.graphs.get(handle)?).marks.clone()
    }

    /// Takes the mechanism's id for each kernel, given its source node and whether that lies in a
    /// child graph. Gives whether the graph has a conditional node, whose kernels are not among them.
    pub fn identify_nodes(&self, handle: Handle, mut id_of: impl FnMut(Handle, bool) -> Option<u64>) -> bool {
        self.graphs.get(handle).is_some_and(|graph| {
            let mut graph = lock(&graph);
            graph.nodes.iter_mut().for_each(|node| node.traced_as = id_of(node.source, !node.ancestors.is_empty()));
            graph.has_conditional_node
        })
    }

    /// Takes the nodes' contents from `source`: all of them, or those under one child-graph node.
    /// The driver accepts only a source of the same shape, built in the same order.
    pub fn update(&self, handle: Handle, child: Option<Handle>, source: Handle) {
        let fresh = Graph::read(source).nodes;
        self.change(handle, |graph| {
            let updated =
                graph.nodes.iter_mut().filter(|node| child.is_none_or(|child| node.ancestors.contains(&child)));
            updated.zip(fresh).for_each(|(node, fresh)| node.content = fresh.content);
        });
    }

    pub fn set_kernel(&self, handle: Handle, source: Handle, call: &KernelCall<'_>) {
        let mut content = Content::copy(source, call);
        self.change(handle, |graph| {
            if let Some(node) = graph.nodes.iter_mut().find(|node| node.source == source) {
                // The cluster size is an attribute, which new parameters leave alone.
                content.resources.cluster = content.resources.cluster.or(node.content.resources.cluster);
                content.details.stack = node.content.details.stack;
                node.content = content;
            }
        });
    }

    pub fn enable(&self, handle: Handle, source: Handle, is_enabled: bool) {
        self.change(handle, |graph| {
            graph.nodes.iter_mut().filter(|node| node.source == source).for_each(|node| node.is_enabled = is_enabled);
        });
    }

    fn change(&self, handle: Handle, change: impl FnOnce(&mut Graph)) {
        if let Some(graph) = self.graphs.get(handle) {
            let mut graph = lock(&graph);
            graph.retire_version();
            change(&mut graph);
        }
    }

    pub fn destroy(&self, handle: Handle) {
        if let Some(graph) = self.graphs.release(handle) {
            lock(&graph).retire_version();
        }
    }

    pub fn replay(&self, site: Site, stream: &Stream, handle: Handle) -> Replayed {
        let times_nodes = site.times_nodes && stack::token().is_none();
        let version = self.graphs.get(handle).map(|graph| {
            let mut graph = lock(&graph);
            if graph.has_conditional_node && !times_nodes && !std::mem::replace(&mut graph.has_gap, true) {
                recorder::gap("cuda_conditional_graph_node", recorder::now_ns(), None);
            }
            graph.version()
        });
        // A marked node needs a row of its own, which can say that it was running.
        let node_rows = version.as_ref().filter(|it| times_nodes || (it.marks.is_some() && stack::token().is_none()));
        let node_rows = node_rows.map(|version| {
            let (count, marks) = (version.positions.count(), version.marks.clone());
            Box::new(NodeRows { count, are_timed: times_nodes, marks })
        });
        let work = stream.enqueue(|waits_for| {
            let command = Command {
                name: names::text(site.name),
                blocking: Some(false),
                waits_for,
                ..Command::new(Api::Cuda, CommandKind::Graph, stream.queue)
            };
            match &version {
                Some(version) => recorder::replay(&command, version.id, version.positions.count(), node_rows.is_some()),
                None => recorder::command(&command),
            }
        });
        for (place, exchange) in version.iter().flat_map(|version| &*version.exchanges) {
            let has_row = work.has_row() && stack::token().is_none();
            exchange.record(if has_row { WorkId(work.0 + place) } else { WorkId::NONE });
        }
        let known = version.as_ref().map(|version| &version.positions).filter(|positions| positions.are_all);
        let kernels = known.map_or(u32::MAX, |positions| positions.count());
        Replayed {
            work,
            kernels,
            node_rows,
            timed_nodes: version.filter(|_| times_nodes).map(|version| version.positions),
        }
    }
}
