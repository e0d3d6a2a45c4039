use crate::history::Time;
use crate::scope::Scope;

/// When the passing runs of chosen nodes began.
pub struct Passes(Vec<Option<Vec<Time>>>);

impl Passes {
    pub fn of(scope: &Scope, nodes: impl IntoIterator<Item = usize>) -> Self {
        let mut starts = vec![None; scope.node_count()];
        nodes.into_iter().for_each(|node| starts[node] = Some(Vec::new()));
        for run in scope.runs.iter().filter(|run| run.passed()) {
            for span in run.nodes.spans() {
                starts[span].iter_mut().flatten().for_each(|starts| starts.push(run.began()));
            }
        }
        Self(starts)
    }

    pub fn between(&self, node: usize, from: Time, to: Time) -> usize {
        self.0[node].iter().flatten().filter(|start| (from..to).contains(start)).count()
    }

    pub fn since(&self, node: usize, from: Time) -> usize {
        self.between(node, from, Time::MAX)
    }
}
