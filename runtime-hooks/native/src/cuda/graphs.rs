//! Keeps a copy of each executable graph's kernel nodes, and records its replays.
//!
//! The driver cannot be asked about an executable graph, and the program may destroy its source at
//! once. So the nodes are read at instantiation, and every later change is applied to the copy.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use launchtrace_recorder::{
    self as recorder, Api, Argument, Command, CommandKind, Geometry, GraphId, KernelId, Node, Resources, WorkId,
};

use super::calls::{Handle, KernelCall, Site};
use super::ffi::{GraphNode, cupti, driver};
use super::timings::{Expected, NodePositions};
use super::{Map, functions, names, state};
use crate::guard::lock;
use crate::handles::Handles;

/// What an update can change of a node.
struct Content {
    kernel: KernelId,
    geometry: Geometry,
    resources: Resources,
    arguments: Vec<Option<Box<[u8]>>>,
}

impl Content {
    fn copy(call: &KernelCall<'_>) -> Self {
        let function = state().functions.describe(call.function);
        let owned = |argument| if let Argument::Untyped(bytes) = argument { Some(Box::from(bytes)) } else { None };
        Self {
            kernel: function.id,
            geometry: functions::geometry(call),
            resources: function.resources(call),
            arguments: call.values.arguments(&function.description.slots).map(owned).collect(),
        }
    }
}

struct KernelNode {
    id: u64,
    /// The program names a node by its handle in the source graph.
    source: Handle,
    /// The child-graph nodes that it lies in.
    ancestors: Vec<Handle>,
    /// The id by which activity records name it.
    traced_as: Option<u64>,
    is_enabled: bool,
    content: Content,
}

#[derive(Clone)]
struct Version {
    id: GraphId,
    positions: Arc<NodePositions>,
}

#[derive(Default)]
struct Graph {
    nodes: Vec<KernelNode>,
    /// The device decides how often such a node's body runs.
    has_conditional_node: bool,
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
                    content: Content::copy(&call),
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
        let positions = Arc::new(NodePositions::new(enabled().map(|node| node.traced_as)));
        self.version.insert(Version { id: recorder::graph(&nodes), positions }).clone()
    }

    fn retire_version(&mut self) {
        if let Some(version) = self.version.take() {
            recorder::retire_graph(version.id);
        }
    }
}

#[derive(Default)]
pub struct Graphs {
    graphs: Handles<Arc<Mutex<Graph>>>,
    last_node_id: AtomicU64,
}

/// The copy of a source node that an executable graph runs, and that activity records name.
struct NodeClone {
    handle: Handle,
    first_id: Option<u64>,
}

thread_local! {
    /// During an instantiation whose nodes will be timed, the clone of each source node.
    static CLONES: RefCell<Option<Map<Handle, NodeClone>>> = const { RefCell::new(None) };
}

impl Graphs {
    pub fn begin_instantiation(&self) {
        CLONES.set(state().session.wants_nodes().then(Map::default));
    }

    pub fn node_was_cloned(&self, original: Handle, handle: Handle) {
        CLONES.with_borrow_mut(|clones| {
            clones
                .as_mut()
                .map(|clones| clones.insert(original, NodeClone { handle, first_id: cupti().node_id(handle) }))
        });
    }

    pub fn node_is_ending(&self, handle: Handle) {
        CLONES.with_borrow_mut(|clones| clones.as_mut().map(|clones| clones.retain(|_, it| it.handle != handle)));
    }

    pub fn instantiate(&self, handle: Handle, source: Handle) {
        let (mut graph, clones) = (Graph::read(source), CLONES.take().unwrap_or_default());
        for node in &mut graph.nodes {
            node.id = self.last_node_id.fetch_add(1, Relaxed) + 1;
            // The driver goes on to move a child graph's nodes into the parent, which renumbers them.
            let id = |clone: &NodeClone| {
                if node.ancestors.is_empty() { clone.first_id } else { cupti().node_id(clone.handle) }
            };
            node.traced_as = clones.get(&node.source).and_then(id);
        }
        self.graphs.insert(handle, Arc::new(Mutex::new(graph)));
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
        let mut content = Content::copy(call);
        self.change(handle, |graph| {
            if let Some(node) = graph.nodes.iter_mut().find(|node| node.source == source) {
                // The cluster size is an attribute, which new parameters leave alone.
                content.resources.cluster = content.resources.cluster.or(node.content.resources.cluster);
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

    pub fn replay(&self, site: Site, stream: Handle, handle: Handle) -> Option<WorkId> {
        let state = state();
        if state.streams.is_capturing(stream) {
            return None;
        }
        let version = self.graphs.get(handle).map(|graph| {
            let mut graph = lock(&graph);
            if graph.has_conditional_node && graph.version.is_none() {
                recorder::gap("cuda_conditional_graph_node", recorder::now_ns(), None);
            }
            graph.version()
        });
        let timed_nodes = version.as_ref().filter(|_| state.session.times_nodes()).map(|version| &version.positions);
        let work = state.streams.with(site.context, stream, |stream| {
            stream.enqueue(|waits_for| {
                let command = Command {
                    name: names::intern(site.name),
                    blocking: Some(false),
                    waits_for,
                    ..Command::new(Api::Cuda, CommandKind::Graph, stream.queue)
                };
                match &version {
                    Some(version) => {
                        recorder::replay(&command, version.id, version.positions.count(), timed_nodes.is_some())
                    }
                    None => recorder::command(&command),
                }
            })
        });
        state.session.expect(site.correlation, work, timed_nodes.map_or(Expected::Replay, Expected::nodes));
        Some(work)
    }
}
