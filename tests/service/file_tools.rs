//! Reading, searching and editing, as models expect them, on files as people save them.

use crate::support::*;

async fn told(project: &Project, turn: Answer) -> Vec<String> {
    play_turn(project, turn, |server| server).await.0
}

fn grep(arguments: Json) -> (&'static str, Json) {
    ("grep", arguments)
}

#[tokio::test]
async fn lines_are_numbered_on_request_and_grep_gives_context_or_only_names() {
    let project =
        Project::coder("").file("repo/n.txt", "1\nHit\n3\nhit\n5\n6\n7\n8\nhit\n").file("repo/o.txt", "hit\nhit\n");
    let whole_path = project.path("repo/n.txt");
    let turn = calls([
        ("read_file", json!({"path": whole_path, "offset": 2, "limit": 2, "line_numbers": true})),
        grep(json!({"pattern": "hit", "path": "n.txt", "context": 1, "ignore_case": true})),
        grep(json!({"pattern": "hit", "names_only": true})),
    ]);
    let with_context = "n.txt-1-1\nn.txt:2:Hit\nn.txt-3-3\nn.txt:4:hit\nn.txt-5-5\n--\nn.txt-8-8\nn.txt:9:hit";
    assert_eq!(told(&project, turn).await, ["2\tHit\n3\t3\n", with_context, "n.txt\no.txt"]);
}

#[tokio::test]
async fn grep_finds_what_is_there_or_says_why_it_did_not_look() {
    let project = Project::coder("").file("repo/src/deep/a.rs", "\u{feff}hit\n").file("repo/.gitignore", "*.log\n");
    project.write("repo/users.log", "rare");
    let turn = calls([
        shell(r"printf 'caf\351 rare\n' > a.log; printf 'r\0a\0r\0e\0' > wide.txt"),
        grep(json!({"pattern": "^hit", "path": "src", "glob": "deep/*.rs"})),
        grep(json!({"pattern": "hit", "glob": "./src/**/*.rs"})),
        grep(json!({"pattern": "rare", "path": "a.log"})),
        grep(json!({"pattern": "rare"})),
        grep(json!({"pattern": "rare", "path": "users.log"})),
    ]);
    let told = told(&project, turn).await;
    assert_eq!(told[1..4], ["src/deep/a.rs:1:hit", "src/deep/a.rs:1:hit", "a.log:1:caf\u{fffd} rare"]);
    assert!(told[4].contains("`wide.txt` is binary") && told[4].contains("`a.log` is ignored"), "{told:?}");
    assert!(told[5].contains("Either git ignores it"), "{told:?}");
}

#[tokio::test]
async fn an_edit_can_replace_every_occurrence_and_a_miss_shows_the_nearest_lines() {
    let project =
        Project::coder("").file("repo/a.py", "import os\n\ndef total(items):\n\treturn sum(items)\n\ntotal([])\n");
    let turn = calls([
        edit("a.py", "def total(items):\n    return sum(item)", "x"),
        edit("a.py", "nothing like it", "x"),
        ("edit_file", json!({"path": "a.py", "old": "total", "new": "add", "replace_all": true})),
    ]);
    let told = told(&project, turn).await;
    assert!(
        told[0].ends_with("from line 3, is:\ndef total(items):\n\treturn sum(items)") && !told[1].contains("nearest"),
        "{told:?}"
    );
    assert_eq!(told[2], "Edited a.py in 2 places.");
    assert_eq!(project.read("repo/a.py"), "import os\n\ndef add(items):\n\treturn sum(items)\n\nadd([])\n");
}

#[tokio::test]
async fn line_ends_and_a_byte_order_mark_are_kept_and_not_spread() {
    let mixed = "a\r\nb\nc\nd\r\ne\n";
    let cases = [
        ("\u{feff}a\r\nb\r\n", write("", "a\nB\nc\n"), "\u{feff}a\r\nB\r\nc\r\n"),
        ("\u{feff}a\n", write("", "\u{feff}b\n"), "\u{feff}b\n"),
        ("a\nb\n", write("", "a\r\nb\r\n"), "a\r\nb\r\n"),
        (mixed, write("", "a\nB\nc\nd\ne\n"), "a\r\nB\nc\nd\r\ne\n"),
        (mixed, edit("", "b", "b\nnew"), "a\r\nb\nnew\nc\nd\r\ne\n"),
        (mixed, edit("", "d", "d\nnew"), "a\r\nb\nc\nd\r\nnew\r\ne\n"),
        (mixed, edit("", "a\nb\nc", "a\nb\nC"), "a\r\nb\nC\nd\r\ne\n"),
        ("a\r\nb\r\nc", edit("", "\nb", ""), "a\r\nc"),
        ("\u{feff}a\r\nb", edit("", "b", "b\nc"), "\u{feff}a\r\nb\r\nc"),
    ];
    let project = Project::coder("");
    let turn = cases.iter().enumerate().map(|(i, (before, (tool, arguments), _))| {
        project.write(&format!("repo/{i}"), before);
        let mut arguments = arguments.clone();
        arguments["path"] = i.to_string().into();
        (*tool, arguments)
    });
    told(&project, calls(turn)).await;
    for (i, (.., after)) in cases.iter().enumerate() {
        assert_eq!(project.read(&format!("repo/{i}")), *after, "case {i}");
    }
}
