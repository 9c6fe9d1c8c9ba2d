//! Puts the events of `request-hop`, from any number of targets, together into each request's tree.

use std::collections::HashMap;
use tracetap_core::Datum;
use tracetap_core::model::batch::label;
use tracetap_core::model::record::ShownEvent;

/// The most hops that wait for the rest of their requests.
const MAX_WAITING: usize = 500_000;
/// A tree is cut at this depth.
const MAX_DEPTH: usize = 200;

/// The parts of a hop's time, in the order of [`Hop::parts`].
pub const PARTS: [&str; 4] = ["queued", "running", "gc", "waiting"];

#[derive(Clone, Default)]
pub struct Hop {
    pub id: Option<u64>,
    parent: Option<u64>,
    pub way: String,
    pub what: String,
    pub task: String,
    pub name: String,
    /// Its target.
    pub place: String,
    /// In nanoseconds since 1970: when it was sent, began and ended.
    pub times: [u64; 3],
    /// In nanoseconds. Waiting is without the time of the hops that it has waited for, and has the running if that is not
    /// known.
    pub parts: [u64; 4],
    pub depth: usize,
    /// Whether the request waited for it. The parts of those hops add up to the request's time.
    pub is_awaited: bool,
    /// Outside Erlang a collection stops every task, so the hops under it have the same ones.
    shares_collections: bool,
}

pub struct Request {
    pub id: u64,
    /// The first is its own call, and each is followed by those that it has caused.
    pub hops: Vec<Hop>,
}

impl Hop {
    fn span(&self) -> u64 {
        self.times[2] - self.times[0]
    }

    /// It has gone to a node where it could not be followed.
    pub fn is_lost(&self) -> bool {
        self.way == "remote"
    }

    fn is_call(&self) -> bool {
        self.way == "call" || self.is_lost()
    }

    /// What it was and how it came, given its `what` as the user would write that.
    pub fn title(&self, what: &str) -> String {
        match self.way.as_str() {
            "remote" => format!("not followed to {}", self.what),
            way => format!("{way} {what}{}", if self.is_awaited { "" } else { " (not waited for)" }),
        }
    }

    /// Takes the hop, and all that is under it, to have ended by this time. A server may go on after it has answered.
    fn clip(tree: &mut [Self], end: u64) {
        let share = end.saturating_sub(tree[0].times[0]) as f64 / tree[0].span().max(1) as f64;
        for hop in tree.iter_mut().filter(|_| share < 1.0) {
            hop.parts = hop.parts.map(|part| (part as f64 * share) as u64);
        }
    }
}

impl Request {
    pub fn duration(&self) -> u64 {
        self.hops[0].span()
    }
}

#[derive(Default)]
pub struct Requests {
    /// By the id that their own target has for their request.
    waiting: HashMap<u64, Vec<Hop>>,
    count: usize,
    /// The requests whose own calls have ended, and when.
    ended: Vec<(u64, u64)>,
    /// The hops for which there was no room.
    pub dropped: u64,
}

impl Requests {
    pub fn add(&mut self, event: &ShownEvent) {
        let get = |wanted: &str| event.args.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let number =
            |name| if let Some(Datum::Int(number)) = get(name) { u64::try_from(*number).ok() } else { None };
        let text = |name| if let Some(Datum::Text(text)) = get(name) { text.clone() } else { String::new() };
        let Some(request) = number("request") else { return };
        let [queued, running, gc, duration] =
            ["queued", "running", "gc", "duration"].map(|name| number(name).unwrap_or(0));
        let began = event.wall_time.saturating_sub(duration);
        let hop = Hop {
            id: number("id"),
            parent: number("parent"),
            way: text("way"),
            what: text("what"),
            task: event.task.clone(),
            name: Some(text("name")).filter(|name| *name != event.task).unwrap_or_default(),
            place: label(&event.node, event.pid),
            times: [began.saturating_sub(queued), began, event.wall_time],
            parts: [queued, running, gc, duration.saturating_sub(running + gc)],
            shares_collections: event.pid.is_some(),
            ..Hop::default()
        };
        if self.count == MAX_WAITING {
            self.forget_older_half();
        }
        self.ended.extend((hop.way == "request").then_some((request, event.wall_time)));
        self.waiting.entry(request).or_default().push(hop);
        self.count += 1;
    }

    /// Most are of no request that has yet to end: they have outlasted theirs, or another node's caller had none.
    fn forget_older_half(&mut self) {
        let last = |hops: &Vec<Hop>| hops.last().map_or(0, |hop| hop.times[2]);
        let mut times: Vec<_> = self.waiting.values().map(last).collect();
        let middle = times.len() / 2;
        let median = *times.select_nth_unstable(middle).1;
        let before = self.count;
        self.waiting.retain(|_, hops| last(hops) > median);
        self.count = self.waiting.values().map(Vec::len).sum();
        self.dropped += (before - self.count) as u64;
    }

    /// The requests that had ended by this time. All of their hops must have come.
    pub fn take_ended(&mut self, by: u64) -> Vec<Request> {
        let ended: Vec<_> = self.ended.extract_if(.., |(_, end)| *end <= by).collect();
        let assemble = |(id, _)| {
            let (mut root, mut children) = (None, HashMap::<_, Vec<_>>::new());
            for hop in self.take_all(id) {
                match hop.parent {
                    Some(parent) => children.entry(parent).or_default().push(hop),
                    None => root = Some(hop),
                }
            }
            Some(Request { id, hops: grow(Hop { is_awaited: true, ..root? }, &mut children) })
        };
        ended.into_iter().filter_map(assemble).collect()
    }

    /// A call to another node is a request of its own there, whose id the caller has too.
    fn take_all(&mut self, request: u64) -> Vec<Hop> {
        let (mut all, mut next) = (self.waiting.remove(&request).unwrap_or_default(), 0);
        self.count -= all.len();
        while let Some(sent) = all.get(next).cloned() {
            let there = sent.id.filter(|_| sent.is_lost()).and_then(|token| self.waiting.remove(&token));
            self.count -= there.as_ref().map_or(0, Vec::len);
            for mut hop in there.into_iter().flatten() {
                if hop.parent == sent.id {
                    (hop.parent, hop.times[0]) = (sent.parent, sent.times[2].min(hop.times[1]));
                    hop.parts[0] = hop.times[1] - hop.times[0];
                    all[next] = hop;
                } else {
                    all.push(hop);
                }
            }
            next += 1;
        }
        all
    }
}

/// A hop and all that is under it. Of those that ran at the same time, it has waited for the one that ended last.
fn grow(mut hop: Hop, children: &mut HashMap<u64, Vec<Hop>>) -> Vec<Hop> {
    let mut own = hop
        .id
        .filter(|_| hop.depth < MAX_DEPTH && !hop.is_lost())
        .and_then(|id| children.remove(&id))
        .unwrap_or_default();
    // A call lasts until its caller's next, however long its server goes on.
    own.sort_by_key(|child| std::cmp::Reverse(child.times[if child.is_call() { 0 } else { 2 }]));
    let (mut until, mut trees) = (hop.times[2], Vec::new());
    for child in own {
        let is_waited_for = match child.way.as_str() {
            _ if child.is_call() => child.times[0] < until,
            "spawn" | "job" => child.times[2] <= until + child.span() / 20 && child.times[0] < until,
            _ => false,
        };
        let (start, end, collecting) = (child.times[0], child.times[2], child.parts[2]);
        let mut tree = grow(
            Hop { depth: hop.depth + 1, is_awaited: hop.is_awaited && is_waited_for, ..child },
            children,
        );
        if is_waited_for {
            let shared = if hop.shares_collections { collecting.min(hop.parts[2]) } else { 0 };
            (hop.parts[2], hop.parts[3]) = (hop.parts[2] - shared, hop.parts[3] + shared);
            // It cannot have waited for longer than it was not running.
            let waited = (end.min(until) - start).min(hop.parts[3]);
            Hop::clip(&mut tree, start + waited);
            (hop.parts[3], until) = (hop.parts[3] - waited, start);
        }
        trees.push(tree);
    }
    trees.sort_by_key(|tree| tree[0].times[0]);
    [hop].into_iter().chain(trees.into_iter().flatten()).collect()
}
