//! The one ordering that agents, delegations and steps share.

use std::collections::HashSet;
use std::hash::Hash;

/// Depth-first post-order: `nodes` in their own order, each after all that it needs.
/// The error is a cycle, which ends with the node that it starts with.
pub fn dependencies_first<N: Copy + Eq + Hash>(
    nodes: impl IntoIterator<Item = N>,
    needs: impl Fn(N) -> Vec<N>,
) -> Result<Vec<N>, Vec<N>> {
    let mut order = Vec::new();
    let mut done = HashSet::new();
    for start in nodes {
        let mut trail = vec![(start, needs(start).into_iter())];
        while let Some((node, rest)) = trail.last_mut() {
            let node = *node;
            match rest.find(|need| !done.contains(need)) {
                None => {
                    if done.insert(node) {
                        order.push(node);
                    }
                    trail.pop();
                }
                Some(need) => match trail.iter().position(|(open, _)| *open == need) {
                    Some(first) => return Err(trail[first..].iter().map(|(open, _)| *open).chain([need]).collect()),
                    None => trail.push((need, needs(need).into_iter())),
                },
            }
        }
    }
    Ok(order)
}
