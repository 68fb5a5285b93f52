//! The tools that read, write and search the thread's files. What they do is in `tools`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::Need;
use crate::run::Permit;
use crate::tool_loop::arguments::{arguments_in_range, flag, spec_of, text, whole_number};
use crate::tool_loop::tool::{Effect, Tool, ToolUse, cut_off};
use crate::tools::editing;
use crate::tools::files::{self, Content};
use crate::tools::search::{Grep, Search};
use crate::workspace::{Repository, WorkingCopy};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Reads,
    /// The only kind that holds no whole file in memory.
    Searches,
    Writes,
}

/// What a tool works on.
struct Files<'a> {
    search: Search<'a>,
    /// A tool that writes a file names it here.
    written: &'a mut Option<PathBuf>,
}

type Work<A> = fn(Files, A) -> Result<Content, String>;

/// A file tool whose arguments parse as `A`.
struct FileTool<A> {
    spec: &'static ToolSpec,
    access: Access,
    work: Work<A>,
    /// A thread that can write reads its own copy too, so that no second checkout is made for it.
    thread_can_write: bool,
}

#[derive(Deserialize)]
struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    #[serde(default)]
    line_numbers: bool,
}

#[derive(Deserialize)]
struct WriteFile {
    path: String,
    content: String,
}

#[derive(Deserialize)]
struct EditFile {
    path: String,
    old: String,
    new: String,
    #[serde(default)]
    replace_all: bool,
}

#[derive(Deserialize)]
struct ListFiles {
    path: Option<String>,
    pattern: Option<String>,
}

static SPECS: LazyLock<[ToolSpec; 5]> = LazyLock::new(|| {
    let path = text("Relative to the workspace.");
    let folder = text("A folder or file to look in. Default: the whole workspace.");
    let read = json!({
        "path": path,
        "offset": whole_number(1, "The first line to read."),
        "limit": whole_number(1, "How many lines to read."),
        "line_numbers": flag("Put each line's number and a tab before it."),
    });
    let write = json!({"path": path, "content": {"type": "string"}});
    let edit = json!({
        "path": path,
        "old": text("Text that occurs exactly once in the file."),
        "new": text("What replaces it."),
        "replace_all": flag("Replace every occurrence."),
    });
    let list = json!({"path": folder, "pattern": text("A glob, such as src/**/*.rs.")});
    let grep = json!({
        "pattern": text("A regular expression."),
        "path": folder,
        "glob": text("Only files that fit this, such as *.py."),
        "context": whole_number(0, "How many lines to show before and after each match."),
        "names_only": flag("List only the files that have a match."),
        "ignore_case": {"type": "boolean"},
    });
    [
        spec_of("read_file", "Read a text file, an image or a PDF.", &["path"], read),
        spec_of("write_file", "Create a file, or replace all of one.", &["path", "content"], write),
        spec_of("edit_file", "Replace one piece of text in a file.", &["path", "old", "new"], edit),
        spec_of("list_files", "List files, without ignored ones.", &[], list),
        spec_of("grep", "Find the lines that match a pattern.", &["pattern"], grep),
    ]
});

pub fn file_tools(thread_can_write: bool) -> [Arc<dyn Tool>; 5] {
    let [read, write, edit, list, grep] = &*SPECS;
    [
        FileTool::shared(read, Access::Reads, thread_can_write, |on, given: ReadFile| {
            files::read(on.search.dir, &given.path, given.offset, given.limit, given.line_numbers)
        }),
        FileTool::shared(write, Access::Writes, thread_can_write, |on, given: WriteFile| {
            editing::write(on.search.dir, &given.path, &given.content).map(|written| on.wrote(written))
        }),
        FileTool::shared(edit, Access::Writes, thread_can_write, |on, given: EditFile| {
            editing::edit(on.search.dir, &given.path, &given.old, &given.new, given.replace_all)
                .map(|written| on.wrote(written))
        }),
        FileTool::shared(list, Access::Searches, thread_can_write, |on, given: ListFiles| {
            on.search.list(given.path.as_deref(), given.pattern.as_deref()).map(Content::Text)
        }),
        FileTool::shared(grep, Access::Searches, thread_can_write, |on, given: Grep| {
            on.search.grep(&given).map(Content::Text)
        }),
    ]
}

impl Files<'_> {
    fn wrote(self, editing::Written { path, message }: editing::Written) -> Content {
        *self.written = Some(path);
        Content::Text(message)
    }
}

pub async fn outcome_of(cx: &Context, content: Result<Content, String>) -> ToolOutcome {
    match content {
        Ok(Content::Text(text)) => ToolOutcome::ok(text),
        Ok(Content::Media(media)) => cx.tools().with_media(ToolOutcome::ok(""), vec![media]).await,
        Err(why) => ToolOutcome::error(why),
    }
}

impl<A: DeserializeOwned + Send + 'static> FileTool<A> {
    fn shared(spec: &'static ToolSpec, access: Access, thread_can_write: bool, work: Work<A>) -> Arc<dyn Tool> {
        Arc::new(Self { spec, access, work, thread_can_write })
    }

    fn writes(&self) -> bool {
        self.access == Access::Writes
    }
}

#[async_trait]
impl<A: DeserializeOwned + Send + 'static> Tool for FileTool<A> {
    fn spec(&self) -> &ToolSpec {
        self.spec
    }

    fn effect(&self, _: &Context) -> Effect {
        if self.writes() { Effect::ChangesFiles } else { Effect::Reads }
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let given: A = arguments_in_range(self.spec, call.request)?;
        let tools = cx.tools();
        if self.writes() && tools.may_have_had_effect(call.seq).await? {
            return Ok(cut_off());
        }
        let need = Need { writes: self.writes(), may_change_files: self.writes(), ..tools.need(&self.spec.name) };
        let holds_whole_file = self.access != Access::Searches;
        let get_ready = |permit: Permit| async move {
            let dir = cx.files().command_dir(permit.may_write && self.thread_can_write).await?;
            Ok((dir, if holds_whole_file { Some(tools.read_slot().await) } else { None }))
        };
        let (dispatched, ((dir, locked), read_slot)) =
            match tools.dispatch_when_ready(call.seq, need, get_ready).await? {
                Ok(ready) => ready,
                Err(denial) => return Ok(denial),
            };

        let limits = cx.host().workspaces.limits;
        let work = self.work;
        let working = cx.files().with_copy(locked, move |working_copy: &mut WorkingCopy, repository: &Repository| {
            let tree = repository.as_seen(working_copy.last_seen(repository)?, &working_copy.roots)?;
            let tracked = &|path: &Path| repository.files_below(tree, path);
            let search = Search { dir: &dir, walk: limits.walk(&repository.cancel), tracked };
            Ok(work(Files { search, written: &mut working_copy.just_written }, given))
        });
        let content = if self.access == Access::Searches {
            // Nothing else bounds how long a pattern can take.
            match cx.host().clock.within(cx.limits().shell_s.duration(), working).await {
                Some(done) => done?.0,
                None => Err("The search ran out of time. Narrow the path, or simplify the pattern.".to_owned()),
            }
        } else {
            working.await?.0
        };
        Ok(dispatched.with_reason(ToolOutcome { read_slot, ..outcome_of(cx, content).await }))
    }
}
