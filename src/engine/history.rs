//! The capacities that a list's calls have had, for the backward pass that runs them again.
//!
//! A checkpoint needs the shapes of its first run, though the list may have changed since. Autograd
//! numbers its nodes in order, so the node that asks for the rerun tells which calls it repeats.

use std::collections::VecDeque;

use crate::ffi::runtime::{Moment, NodeName};

/// Of stretches, of the runs in one, and of aliases. Only a change of capacity adds to any.
const MAX_KEPT: usize = 1024;

/// The calls of one checkpointed function, or those of several that all had one capacity.
#[derive(Debug)]
struct Stretch {
    /// The number that autograd's next node had, at the first and at the last call.
    first_node: u64,
    last_node: u64,
    has_hooks: bool,
    /// Each capacity in turn, and how many calls in a row had it.
    runs: Vec<(usize, usize)>,
}

impl Stretch {
    fn only_capacity(&self) -> Option<usize> {
        if let [(capacity, _)] = self.runs[..] { Some(capacity) } else { None }
    }

    /// The last capacity goes on for good.
    fn capacity_of(&self, call: usize) -> Option<usize> {
        let mut calls = 0;
        let holds_call = |&&(_, more): &&(usize, usize)| {
            calls += more;
            call < calls
        };
        self.runs.iter().find(holds_call).or(self.runs.last()).map(|&(capacity, _)| capacity)
    }
}

#[derive(Debug, Default)]
pub(super) struct History {
    /// Oldest first.
    stretches: VecDeque<Stretch>,
    /// The one that made the latest call.
    thread: u64,
    /// The caller knows that the next call is in the checkpoint of the one before.
    pub continues: bool,
    /// The latest rerun's pass and node, and the calls that it has made.
    rerun: Option<((i32, NodeName), usize)>,
    /// A checkpoint that takes a gradient has nodes made on a GPU's own thread, just after a rerun
    /// there. So that thread's nodes, from each of these on, stand for the node that asked.
    aliases: VecDeque<(NodeName, u64)>,
}

impl History {
    pub fn record(&mut self, now: Moment, capacity: usize) {
        let continues = std::mem::take(&mut self.continues);
        self.thread = now.next.thread;
        // A reentrant checkpoint makes no node while it runs. The other kind sets hooks.
        let goes_on = |stretch: &&mut Stretch| {
            continues
                || (stretch.last_node == now.next.number && !stretch.has_hooks && !now.has_hooks)
        };
        if let Some(stretch) = self.stretches.back_mut().filter(goes_on) {
            stretch.last_node = now.next.number;
            let has_room = stretch.runs.len() < MAX_KEPT;
            match stretch.runs.last_mut() {
                Some((last, calls)) if *last == capacity => *calls += 1,
                _ if has_room => stretch.runs.push((capacity, 1)),
                _ => {}
            }
            return;
        }
        self.merge_latest();
        if self.stretches.len() == MAX_KEPT {
            self.stretches.pop_front();
        }
        let (node, has_hooks, runs) = (now.next.number, now.has_hooks, vec![(capacity, 1)]);
        self.stretches.push_back(Stretch { first_node: node, last_node: node, has_hooks, runs });
    }

    fn merge_latest(&mut self) {
        let mut newest = self.stretches.iter_mut().rev();
        if let (Some(latest), Some(before)) = (newest.next(), newest.next())
            && latest.only_capacity().is_some_and(|only| before.only_capacity() == Some(only))
        {
            before.last_node = latest.last_node;
            self.stretches.pop_back();
        }
    }

    /// A reentrant checkpoint's node is older than its calls. The other kind asks from within.
    fn place_of(&self, node: u64, has_hooks: bool) -> Option<usize> {
        let mut stretches = self.stretches.iter();
        let found = match has_hooks {
            true => stretches.rposition(|stretch| stretch.first_node <= node),
            false => stretches.position(|stretch| stretch.last_node > node),
        };
        found.or(self.stretches.len().checked_sub(1))
    }

    fn stretch_for(&self, now: Moment) -> Option<&Stretch> {
        let NodeName { thread, number } = now.running;
        let mut aliases = self.aliases.iter().filter(|_| thread != self.thread);
        let alias = aliases.rfind(|(from, _)| from.thread == thread && from.number <= number);
        self.stretches.get(self.place_of(alias.map_or(number, |&(_, node)| node), now.has_hooks)?)
    }

    fn add_alias(&mut self, now: Moment) {
        let meaning = |&(from, node): &(NodeName, u64)| (from.thread, self.place_of(node, true));
        let mut newest = self.aliases.iter().rev().map(meaning);
        if newest.next().is_some_and(|latest| newest.next() == Some(latest)) {
            self.aliases.pop_back();
        } else if self.aliases.len() == MAX_KEPT {
            self.aliases.pop_front();
        }
        self.aliases.push_back((now.next, now.running.number));
    }

    fn calls_made(&self, now: Moment) -> usize {
        let own = self.rerun.filter(|&(rerun, _)| rerun == (now.backward_pass, now.running));
        own.map_or(0, |(_, calls)| calls)
    }

    /// The capacity for the next call of a backward pass.
    pub fn replay(&mut self, now: Moment) -> Option<usize> {
        let call = self.calls_made(now);
        (self.rerun, self.continues) = (Some(((now.backward_pass, now.running), call + 1)), false);
        if now.has_hooks && now.running.thread == self.thread && now.next.thread != self.thread {
            self.add_alias(now);
        }
        self.stretch_for(now)?.capacity_of(call)
    }

    /// Whether that capacity is above the last call's.
    pub fn replays_growth(&self, now: Moment) -> bool {
        let call = self.calls_made(now);
        let grows = |of: &Stretch| of.capacity_of(call) > of.capacity_of(call.saturating_sub(1));
        self.stretch_for(now).is_some_and(grows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_from_a_gpus_thread_find_their_checkpoint_in_a_long_rollout() {
        let host = |number| NodeName { thread: 1, number };
        let gpu = |number| NodeName { thread: 2, number };
        let at =
            |next, running, backward_pass| Moment { next, running, backward_pass, has_hooks: true };
        let capacity = |step: u64| [64, 140, 90][step as usize / 1000];
        let mut history = History::default();
        for step in 0..3000 {
            history.record(at(host(10 * step), NodeName::default(), -1), capacity(step));
            let forces = at(gpu(7 * step), host(10 * step + 5), step as i32);
            assert_eq!(history.replay(forces), Some(capacity(step)));
        }
        for step in (0..3000).rev() {
            let loss = at(gpu(21_000), gpu(7 * step + 3), 3000);
            assert_eq!(history.replay(loss), Some(capacity(step)));
        }
        assert!(history.stretches.len() + history.aliases.len() < 10);
    }
}
