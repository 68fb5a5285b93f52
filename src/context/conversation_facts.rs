//! What the run's state says of a thread's conversation. It is read once, as the thread's task starts.

use crate::proto::{NewMessage, Turns};
use crate::run::{Run, RunId, ThreadNo};
use crate::store::ConversationName;

#[derive(Default)]
pub struct ConversationFacts {
    pub name: Option<ConversationName>,
    pub after: Option<RunId>,
    /// This and `is_continued` also hold for a fork or a rerun of such a run, which has no `name` and no `after`.
    pub is_in_conversation: bool,
    pub is_continued: bool,
    pub gets_history: bool,
    pub handed: Option<Handed>,
}

/// What a child is given as it takes over.
#[derive(Clone)]
pub struct Handed {
    pub turns: Turns,
    pub message: Option<NewMessage>,
}

impl ConversationFacts {
    /// `None` for a thread that has nothing to do with a conversation.
    pub fn of(run: &Run, no: ThreadNo) -> Option<Box<Self>> {
        let thread = &run[no];
        let name = |id: &String| ConversationName { principal: run.principal.clone(), id: id.clone() };
        let handed = || Handed {
            turns: Turns { of: run.conversation_starter(no).0, before: thread.spawned.seq },
            message: thread.extras.as_ref().and_then(|extras| extras.handed_message.clone()),
        };
        (run.is_of_conversation() || thread.took_over).then(|| {
            Box::new(Self {
                name: run.conversation.as_ref().map(|conversation| name(&conversation.id)),
                after: run.after().cloned(),
                is_in_conversation: run.is_of_conversation(),
                is_continued: run.is_continued(),
                gets_history: run.gets_earlier_messages(no),
                handed: thread.took_over.then(handed),
            })
        })
    }
}
