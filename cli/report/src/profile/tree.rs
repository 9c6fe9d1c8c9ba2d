//! A profile: a tree of stacks, each with what was spent while it was the whole stack.
//!
//! | Limit | Past it |
//! |---|---|
//! | 1,048,576 calls open at once | A call is counted, and its time is `[untimed calls]`. |
//! | 524,288 stacks | A new stack keeps only its innermost function, under `[other stacks]`. Self times stay right. |
//! | 200,000 functions | A new one is `[other functions]`. |
//! | 65,536 tasks of one recording, in the summary | The quieter half is forgotten, and the note says how many events a row may lack. |

use foldhash::HashMap;
use std::collections::BTreeMap;
use tracetap_core::model::text::printable;

const MAX_EDGES: usize = 1 << 19;
const MAX_MOMENTS: usize = 2_000_000;
const MAX_FUNCTIONS: usize = 200_000;
/// Past this depth of calls, a function shows only at its innermost place.
const FAITHFUL_DEPTH: usize = 128;

/// What a profile's numbers count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Nanoseconds by the clock.
    Wall,
    /// Nanoseconds on a scheduler.
    Running,
    /// Samples, each of so many nanoseconds of CPU.
    Samples(u64),
    /// The same by the clock, of the tasks that wait too.
    WallSamples(u64),
    Events,
    Calls,
}

impl Unit {
    /// The word that follows a number.
    pub fn word(self) -> &'static str {
        match self {
            Self::Wall | Self::Running => "ns",
            Self::Samples(_) | Self::WallSamples(_) => "samples",
            Self::Events => "events",
            Self::Calls => "calls",
        }
    }

    pub fn title(self) -> String {
        match self {
            Self::Wall => "Time in calls, waiting included".into(),
            Self::Running => "Time in calls, while running".into(),
            Self::Samples(period) => format!("CPU samples at {:.0} Hz", 1e9 / period as f64),
            Self::WallSamples(period) => {
                format!("Samples of every task at {:.0} Hz, waiting included", 1e9 / period as f64)
            }
            Self::Events => "Events by stack".into(),
            Self::Calls => "Numbers of calls".into(),
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Wall | Self::Running)
    }
}

/// A place in [`Profile::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(u32);

/// A place in [`Profile::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(u32);

impl FunctionId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl NodeId {
    /// The empty stack. Its function is `[all]`, and it is its own parent.
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// It has no control characters.
    pub name: String,
    /// Empty, and 0, if they are not known.
    pub file: String,
    pub line: u32,
    pub calls: f64,
    /// The durations of the calls that were seen whole, by their weights, and the longest.
    pub spent: f64,
    pub longest: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub function: FunctionId,
    pub parent: NodeId,
    pub own: f64,
    pub calls: f64,
}

/// A function, with what was spent in it alone, and while it was anywhere on the stack.
pub struct Line<'a> {
    pub function: &'a Function,
    pub own: f64,
    pub total: f64,
}

/// What one function spent in another. A recursive call adds to `calls` alone, since its time is
/// already in the outer call's.
#[derive(Clone, Copy, Default)]
pub struct Arc {
    pub calls: f64,
    pub total: f64,
}

/// Something that was added to a profile at one time: a stack, by its node; or calls that are not timed, by their function.
#[derive(Clone, Copy)]
pub struct Moment {
    pub recording: usize,
    pub time: u64,
    pub place: usize,
    pub amount: f64,
}

pub struct Profile {
    pub unit: Unit,
    /// What was sampled, and when, if no recording says.
    pub about: Option<[String; 2]>,
    /// Spells the names of functions from now on.
    pub translate: Option<fn(&str) -> Option<String>>,
    /// For a page, which shows any range of time; `None` if they are not wanted, or are too many.
    pub moments: Option<Vec<Moment>>,
    /// What was spent in sampled stacks, by the line that each frame was at, innermost first.
    pub(super) lines: BTreeMap<(usize, Box<[u32]>), f64>,
    /// What a reader must know of its numbers.
    pub notes: Vec<String>,
    functions: Vec<Function>,
    names: HashMap<String, FunctionId>,
    nodes: Vec<Node>,
    /// Where calling a function from a stack leads, and how often that was done.
    edges: HashMap<(NodeId, FunctionId), (NodeId, f64)>,
    overflow: Option<NodeId>,
}

impl Profile {
    pub fn new(unit: Unit) -> Self {
        Self {
            unit,
            about: None,
            translate: None,
            moments: None,
            lines: BTreeMap::new(),
            notes: Vec::new(),
            functions: vec![Function { name: "[all]".into(), ..Function::default() }],
            names: HashMap::default(),
            nodes: vec![Node { function: FunctionId(0), parent: NodeId::ROOT, own: 0.0, calls: 0.0 }],
            edges: HashMap::default(),
            overflow: None,
        }
    }

    pub fn note(&mut self, note: String) {
        let note = printable(&note, &[]).into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// The function of this name. Its file and line are the first that are given.
    pub fn intern(&mut self, name: &str, place: Option<(&str, u32)>) -> FunctionId {
        let id = match self.names.get(name) {
            Some(id) => *id,
            None if self.functions.len() >= MAX_FUNCTIONS => {
                self.note(format!("functions after the first {MAX_FUNCTIONS} are all [other functions]"));
                return self.label("[other functions]");
            }
            None => self.label(name),
        };
        let function = &mut self.functions[id.index()];
        if let Some((file, line)) = place.filter(|_| function.file.is_empty()) {
            (function.file, function.line) = (printable(file, &[]).into(), line);
        }
        id
    }

    /// As [`Self::intern`], with no limit: for the few frames that stand for no function.
    pub fn label(&mut self, name: &str) -> FunctionId {
        *self.names.entry(name.into()).or_insert_with(|| {
            let translated = self.translate.and_then(|translate| translate(name));
            self.functions.push(Function {
                name: printable(translated.as_deref().unwrap_or(name), &[]).into(),
                ..Function::default()
            });
            FunctionId(self.functions.len() as u32 - 1)
        })
    }

    /// The stack with one more frame.
    pub fn child(&mut self, from: NodeId, function: FunctionId) -> NodeId {
        if let Some((to, _)) = self.edges.get(&(from, function)) {
            return *to;
        }
        if self.edges.len() >= MAX_EDGES && self.overflow != Some(from) {
            let overflow = self.overflow();
            return self.child(overflow, function);
        }
        let to = self.add_node(from, function);
        self.edges.insert((from, function), (to, 0.0));
        to
    }

    fn add_node(&mut self, parent: NodeId, function: FunctionId) -> NodeId {
        self.nodes.push(Node { function, parent, own: 0.0, calls: 0.0 });
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn overflow(&mut self) -> NodeId {
        self.overflow.unwrap_or_else(|| {
            self.note(format!(
                "stacks after the first {MAX_EDGES} keep only their innermost function, under [other stacks]; \
                 self is right, but totals are too low"
            ));
            let function = self.label("[other stacks]");
            let overflow = self.add_node(NodeId::ROOT, function);
            *self.overflow.insert(overflow)
        })
    }

    /// Counts a call, and gives the stack within it, which is [shortened](shorten).
    pub fn call(&mut self, from: NodeId, function: FunctionId, weight: f64) -> NodeId {
        let to = match self.edges.get_mut(&(from, function)) {
            Some((to, calls)) => (*calls += weight, *to).1,
            None => self.first_call(from, function, weight),
        };
        self.functions[function.index()].calls += weight;
        self.nodes[to.index()].calls += weight;
        to
    }

    #[cold]
    fn first_call(&mut self, mut from: NodeId, function: FunctionId, weight: f64) -> NodeId {
        let mut stack = vec![function];
        if self.edges.len() < MAX_EDGES {
            stack.extend(self.stack(from));
            stack.reverse();
        } else {
            from = self.overflow();
        }
        let to = if shorten(&mut stack) {
            stack.into_iter().fold(NodeId::ROOT, |from, function| self.follow(from, function))
        } else {
            self.child(from, function)
        };
        self.edges.entry((from, function)).or_insert((to, 0.0)).1 += weight;
        to
    }

    fn follow(&mut self, from: NodeId, function: FunctionId) -> NodeId {
        self.call(from, function, 0.0)
    }

    pub fn add(&mut self, node: NodeId, amount: f64) {
        self.nodes[node.index()].own += amount;
    }

    pub fn mark(&mut self, moment: Moment) {
        self.moments.take_if(|all| all.len() == MAX_MOMENTS);
        self.moments.iter_mut().for_each(|all| all.push(moment));
    }

    pub fn function_mut(&mut self, id: FunctionId) -> &mut Function {
        &mut self.functions[id.index()]
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// A parent comes before its children.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The functions of a stack, innermost first.
    pub fn stack(&self, node: NodeId) -> impl Iterator<Item = FunctionId> {
        std::iter::successors(Some(node), |node| Some(self.nodes[node.index()].parent))
            .take_while(|node| *node != NodeId::ROOT)
            .map(|node| self.nodes[node.index()].function)
    }

    /// What was spent in each node and all beneath it. The first is the whole profile's.
    pub fn totals(&self) -> Vec<f64> {
        let mut totals: Vec<_> = self.nodes.iter().map(|node| node.own).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent.index()] += totals[index];
        }
        totals
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.iter().all(|node| node.own == 0.0)
    }

    /// Every node but the root, depth first, with siblings in the order of their names.
    pub fn walk(&self) -> Vec<NodeId> {
        let mut sorted: Vec<_> = (1..self.nodes.len() as u32).map(NodeId).collect();
        let node = |id: &NodeId| self.nodes[id.index()];
        sorted.sort_by_key(|id| (node(id).parent.0, &self.functions[node(id).function.index()].name));
        let (mut walk, mut pending) = (Vec::new(), vec![NodeId::ROOT]);
        while let Some(parent) = pending.pop() {
            let children = &sorted[sorted.partition_point(|id| node(id).parent.0 < parent.0)..];
            pending.extend(children[..children.partition_point(|id| node(id).parent == parent)].iter().rev());
            walk.extend(Some(parent).filter(|id| *id != NodeId::ROOT));
        }
        walk
    }

    /// Each node but the root, with its total; or with 0 if its function is also among its callers.
    fn outermost(&self) -> impl Iterator<Item = (&Node, f64)> {
        self.nodes.iter().zip(self.totals()).skip(1).map(|(node, total)| {
            (node, if self.stack(node.parent).any(|caller| caller == node.function) { 0.0 } else { total })
        })
    }

    /// A line for each function, in the order of [`Self::functions`].
    pub fn table(&self) -> Vec<Line<'_>> {
        let mut lines: Vec<_> =
            self.functions.iter().map(|function| Line { function, own: 0.0, total: 0.0 }).collect();
        for (node, total) in self.outermost() {
            let line = &mut lines[node.function.index()];
            (line.own, line.total) = (line.own + node.own, line.total + total);
        }
        lines
    }

    /// The call graph, by caller and callee. The totals of the arcs into a function add up to its own total.
    pub fn arcs(&self) -> BTreeMap<(FunctionId, FunctionId), Arc> {
        let mut arcs = BTreeMap::<_, Arc>::new();
        for (node, total) in self.outermost() {
            arcs.entry((self.nodes[node.parent.index()].function, node.function)).or_default().total += total;
        }
        for ((from, function), (_, calls)) in &self.edges {
            arcs.entry((self.nodes[from.index()].function, *function)).or_default().calls += calls;
        }
        arcs
    }
}

/// Shortens a stack, outermost first, whose last frame is new; false if it stays as it is. A loop of
/// tail calls would otherwise make a new stack at each turn.
///
/// Frames that repeat at once show once: `a b c b c` is `a b c`. The innermost function and the set
/// of functions stay as they were, so self and total times do too.
fn shorten(stack: &mut Vec<FunctionId>) -> bool {
    let length = stack.len();
    let repeats = |run: &usize| stack[length - run..] == stack[length - 2 * run..length - run];
    if let Some(run) = (1..=length / 2).find(repeats) {
        stack.truncate(length - run);
    } else if let Some(earlier) = (FAITHFUL_DEPTH..length - 1).find(|at| stack[*at] == stack[length - 1]) {
        stack.remove(earlier);
    }
    stack.len() < length
}
