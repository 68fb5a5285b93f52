//! Tables as inputs: the notes on how one was read, and the settings that settle it.

use crate::support::*;

const MESSY: &str = "Sales;\n\nday;amount\n01/02/2024;1,5\n03/04/2024;None\n";

/// Its one agent answers with a description of its inputs.
fn describing() -> Project {
    Project::new("").agent("solo", "kind: function\nfunction: describe")
}

#[tokio::test]
async fn the_result_and_the_model_are_told_how_a_table_was_read_also_after_a_crash() {
    let project = Project::solo("");
    let gate = Gate::default();
    let answer = text("done").until(&gate);
    let model = Model::start(move |_| answer.clone()).await;
    let server = project.serve(&model).await;
    let id = server.spawn(with_input("sales", csv_value(MESSY))).await.id();
    model.holding(1).await;
    server.crash().await;
    gate.open();
    let log = project.serve(&model).await.watch(&id, 0).await.finish().await;

    let leads: Vec<&str> = log.result().notes.iter().map(|note| note.split(": ").nth(1).unwrap()).collect();
    let expected = [
        "the separator",
        "the header",
        "titles skipped",
        "empty rows skipped",
        "read with decimal commas",
        "taken as missing",
        "left as text",
    ];
    assert_eq!(leads, expected);
    assert!(log.result().notes.iter().all(|note| note.starts_with("input `sales`: ")));
    assert!(model.asked()[0].holds("`01/02/2024` on line 4 of column `day` could be day first or month first"));
}

#[tokio::test]
async fn a_plain_table_has_no_notes() {
    let project = describing();
    let log = project.serve_without_model().await.run(with_input("a", csv_value("x,y\r\na,1.5\r\nb,\r\n"))).await;
    assert_eq!(log.ended(Outcome::Ok).notes, [""; 0]);
}

#[tokio::test]
async fn settings_stay_with_a_table_that_is_fetched_or_referred_to() {
    let project = describing();
    let server = project.serve_without_model().await;
    let settings = TableSettings { date_order: DateOrder::DayFirst.into(), ..TableSettings::default() };
    let table = Table { format: TableFormat::Csv.into(), data: MESSY.into(), settings: Some(settings.into()) };
    let sent = Value { kind: Some(value::Kind::Table(table)) };
    let first = server.run(with_input("a", sent.clone())).await;

    let request = GetValueRequest { run_id: first.id().into(), key: "a".into() };
    let mut pieces = server.client().get_value(request).await.unwrap().into_inner();
    assert_eq!(pieces.message().await.unwrap().unwrap().piece, Some(sent));
    let reference = Reference { run_id: first.id().into(), key: "a".into(), ..Reference::default() };
    let second = server.run(with_input("b", Value { kind: Some(value::Kind::Reference(reference.into())) })).await;
    assert!(second.result().json()["b"].as_str().unwrap().contains("such as 2024-02-01, 2024-04-03"));
}

#[tokio::test]
async fn a_doubtful_column_fails_only_the_step_that_needs_it_and_says_why() {
    let roles = "[{role: time, param: t, dtype: datetime, optional: true}, {role: groups, param: g, dtype: categorical, optional: true}]";
    let frontmatter = format!(
        "runtime: prompt\nparams: {{t: {{description: x}}, g: {{description: x}}}}\ninputs: {{data: {{type: dataframe, constraints: {{roles: {roles}}}}}}}"
    );
    let project = Project::new("skill_dirs: [skills]").agent("planner", "kind: planner\nmax_retries: 1");
    let project = project.skill("fit", &frontmatter, "## Instructions\n{inputs.data}");
    let model = Model::start(|asked| match asked.last().strip_prefix("Objective: ") {
        Some(rest) => {
            let params: Json = rest.lines().next().unwrap().parse().unwrap();
            text(json!({"objective": "fit", "steps": [{"id": "s", "component": "fit", "params": params}]}).to_string())
        }
        None => text("fine"),
    })
    .await;
    let server = project.serve(&model).await;
    let run = async |params: Json| {
        let inputs = [("trial".to_owned(), csv_value("day,quarter,dose\n01/02/2024,2024Q1,5%\n03/04/2024,2024Q2,10%"))];
        server.run(SpawnRequest { inputs: inputs.into(), ..goal(&params.to_string()) }).await
    };
    run(json!({"t": "quarter", "g": ["day", "dose"]})).await.ended(Outcome::Ok);
    run(json!({"g": "quarter"})).await.ended(Outcome::Ok);
    let failed = run(json!({"t": "day"})).await;
    let cause = &failed.ended(Outcome::Failed).error.as_ref().unwrap().details[0].msg;
    assert!(cause.contains("could be day first or month first; set `date_order`"), "{cause}");
}

#[tokio::test]
async fn the_command_line_takes_settings_and_prints_the_notes() {
    let project =
        describing().file("sales.dat", b"K\xf6ln\t01/02/2024\t-9\nBonn\t03/04/2024\t2,5\n").file("messy.csv", MESSY);
    let mut args = vec!["run", ".", "go", "--input", "a=sales.dat"];
    for setting in [
        "a.separator=tab",
        "a.no_header=true",
        "a.encoding=windows-1252",
        "a.date_order=month_first",
        "a.decimal_mark=,",
        "a.missing_values=-9",
    ] {
        args.extend(["--input", setting]);
    }
    let settled = project.tenter(&args).await;
    for shown in
        ["such as Köln, Bonn", "such as 2024-01-02, 2024-03-04", "numeric, 50% missing, 1 distinct, such as 2.5"]
    {
        assert!(settled.code == 0 && settled.out.contains(shown) && !settled.err.contains("note:"), "{settled}");
    }
    let guessed = project.tenter(&["run", ".", "go", "--input", "a=messy.csv"]).await;
    assert!(guessed.err.contains("note: solo: input `a`: the separator: `;`"), "{guessed}");
}

#[tokio::test]
async fn a_wrong_setting_or_a_file_of_another_kind_is_refused_with_what_would_work() {
    let mut word = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for part in ["[Content_Types].xml", "_rels/.rels", "word/document.xml"] {
        word.start_file(part, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut word, "<é/>".repeat(50).as_bytes()).unwrap();
    }
    let project = describing()
        .file("a.csv", "x\n1")
        .file("a.json", "{}")
        .file("a.docx", word.finish().unwrap().into_inner())
        .file("a.csv.gz", b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xcb\x48");
    for (inputs, cause) in [
        (["a=a.csv", "a.seperator=;"], "did you mean `separator`"),
        (["a=a.csv", "b.separator=;"], "there is no --input b=PATH"),
        (["a=a.csv", "a.header_line=0"], "from 1"),
        (["a=a.csv", "a.sheet=Q1"], "`sheet` does not apply to CSV"),
        (["a=a.json", "a.separator=;"], "JSON takes no setting but `encoding`"),
        (["a=a.csv", "b=a.docx"], "(.docx); save it as a PDF or as plain text"),
        (["a=a.csv", "b=a.csv.gz"], "it is compressed (.gz); unpack it first"),
    ] {
        let run = project.tenter(&["run", ".", "go", "--input", inputs[0], "--input", inputs[1]]).await;
        assert!(run.code == 2 && run.err.contains(cause), "{inputs:?}: {run}");
    }
}

#[tokio::test]
async fn text_with_a_byte_order_mark_is_read_in_that_encoding() {
    let utf16: Vec<u8> = "\u{feff}Grüße\r\naus Köln".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::solo("").file("a.txt", utf16);
    let model = Model::start(|_| text("done")).await;
    let run = project.tenter(&["run", ".", "go", "--input", "a=a.txt", "--llm-url", &model.url]).await;
    assert!(run.code == 0 && model.asked()[0].holds("Grüße\naus Köln"), "{run}");
}
