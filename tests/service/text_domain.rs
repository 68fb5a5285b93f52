//! The built-in text skills, against values worked out by hand.

use crate::support::*;

async fn results(pipeline: &str, texts: &[&str]) -> Vec<Json> {
    let project = Project::new("skill_dirs: [skills]").agent("reader", &format!("kind: pipeline\npipeline: {pipeline}")).skill(
        "extract",
        "kind: pipeline\ninputs: {text: {type: text, constraints: {max_chars: 9}}}\nsteps: [{id: s, component: key_sentences, params: {count: 2}}]",
        "",
    );
    let server = project.serve_without_model().await;
    let mut results = Vec::new();
    for text in texts {
        results.push(server.run(with_input("notes", text_value(*text))).await.result().json()["results"].take());
    }
    results
}

#[tokio::test]
async fn words_sentences_and_keywords_are_counted_as_the_format_says() {
    // The, well-known, plot, s, yield, rose, t, Yield, rose, Plots, with, N, didn, t: 14 words of 52 characters, 11 distinct.
    let text = "The well-known plot's yield rose 3.5 t. Yield rose?! Plots--with N120 didn't.";
    let found = results("document_digest", &[text]).await.remove(0);
    assert_eq!((&found["stats"]["n_words"], &found["stats"]["n_sentences"]), (&json!(14), &json!(3)));
    assert_eq!(
        (found["stats"]["avg_word_length"].as_f64(), found["stats"]["lexical_diversity"].as_f64()),
        (Some(52.0 / 14.0), Some(11.0 / 14.0))
    );
    assert_eq!(found["stats"]["warnings"].as_array().unwrap().len(), 1);
    let counts = [("yield", 2), ("rose", 2), ("well-known", 1), ("plot", 1), ("plots", 1), ("didn", 1)];
    assert_eq!(
        found["kw"]["keywords"],
        counts.iter().map(|(term, count)| json!({"term": term, "count": count})).collect::<Json>()
    );
}

#[tokio::test]
async fn words_in_any_script_count_as_words() {
    let texts = [
        ("Река поднялась. Река снова спокойна.", 5, 2, "река"),
        ("नमस्ते दुनिया। नमस्ते फिर से।", 5, 2, "नमस्ते"),
        ("الطقس جميل اليوم. الطقس بارد غدا.", 6, 2, "الطقس"),
        ("我们喜欢北京。他们喜欢上海。大家喜欢音乐。", 9, 3, "喜欢"),
        ("Un cafe\u{301} noir, puis un café au lait.", 8, 1, "café"),
    ];
    for (found, (text, words, sentences, top)) in
        results("document_digest", &texts.map(|(text, ..)| text)).await.iter().zip(texts)
    {
        let counted = [&found["stats"]["n_words"], &found["stats"]["n_sentences"], &found["kw"]["keywords"][0]["term"]];
        assert_eq!(counted, [&json!(words), &json!(sentences), &json!(top)], "{text}");
    }
}

#[tokio::test]
async fn a_text_with_no_words_has_no_ratios_and_no_keywords() {
    let found = results("document_digest", &["12345 67890 12345 67890"]).await.remove(0);
    assert_eq!(
        (&found["stats"]["n_words"], &found["stats"]["lexical_diversity"], found.get("kw")),
        (&json!(0), &Json::Null, None)
    );
}

#[tokio::test]
async fn key_sentences_cover_each_recurring_topic_once_in_the_texts_order() {
    let text = "Hello there. The harbour crane failed. Repairs to the harbour crane failed twice. Lunch was fine.\n\n\
                - Night ferry tickets doubled\n- Ferry tickets sold out";
    let found = results("extract", &[text]).await.remove(0);
    assert_eq!(found["s"]["sentences"], json!(["The harbour crane failed.", "Night ferry tickets doubled"]));
}
