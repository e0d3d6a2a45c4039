//! Tells how large nodes are.

use rapsheet_ingest::job::{ClusterName, NodeSize};
use rapsheet_ingest::receipt::Receipt;

use super::{Client, ClientError};

impl Client {
    /// It tries only once.
    pub fn put_node_sizes(&self, cluster: &ClusterName, sizes: &[NodeSize]) -> Result<Receipt, ClientError> {
        let url = self.url(&["clusters", cluster.as_str(), "node-sizes"]);
        let body = serde_json::to_vec(sizes).expect("plain data");
        let request = self.with_body(self.agent.put(url.as_str()), body.len() as u64)?;
        self.read_json(request.content_type("application/json").send(&body))
    }
}
