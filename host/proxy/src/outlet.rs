//! Where messages for a client go, whatever the transport.

use std::pin::Pin;

use callgate_mcp::Json;

pub(crate) type Sending<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// Both methods wait while the client is behind, and do nothing once it has gone.
pub(crate) trait Outlet: Send + Sync {
    /// Sends a notification, or a server's request.
    fn send<'a>(&'a self, message: &'a Json) -> Sending<'a>;

    /// Sends the answer to what came in with this outlet.
    fn answer<'a>(&'a self, answer: &'a Json) -> Sending<'a> {
        self.send(answer)
    }

    /// Counts an answer that is held back until the rest of its batch is done. The error names the limit.
    fn hold_back(&self, _bytes: usize) -> Result<(), String> {
        Ok(())
    }
}
