//! What an effect is performed with.

use tokio::sync::mpsc::UnboundedSender;

use crate::session::Session;
use crate::ui::Msg;

pub struct Host<'a> {
    pub session: &'a mut Session,
    pub(super) inbox: &'a UnboundedSender<Msg>,
}

/// Delivers messages to the console from any task or thread.
#[derive(Clone)]
pub struct Sender(UnboundedSender<Msg>);

impl Host<'_> {
    pub fn sender(&self) -> Sender {
        Sender(self.inbox.clone())
    }

    /// Reaches its screen whether that is shown or not; [`Msg::open`] shows it too.
    pub fn send(&self, msg: impl Into<Msg>) {
        self.sender().send(msg);
    }

    pub fn spawn<M: Into<Msg>>(&self, work: impl Future<Output = M> + Send + 'static) {
        let sender = self.sender();
        tokio::spawn(async move { sender.send(work.await) });
    }

    pub fn spawn_blocking<M: Into<Msg>>(&self, work: impl FnOnce() -> M + Send + 'static) {
        let sender = self.sender();
        tokio::task::spawn_blocking(move || sender.send(work()));
    }
}

impl Sender {
    pub fn send(&self, msg: impl Into<Msg>) {
        // Only a console that has quit refuses, and that needs no more news.
        let _ = self.0.send(msg.into());
    }
}
