//! The code of the built-in `text` domain.

mod key_sentences;
mod words;

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use self::words::whole;
use super::catalog::Components;
use super::component::{Component, StepCall, StepOutput};
use crate::data::Data;
use crate::failure::{Category, Failure, detail};
use crate::util::text::counted;

const STOP_WORDS: &str =
    "the a an and or of to in on for is are was were with by de da do das dos e o os as em no na para com que um uma";
const FEW_WORDS: usize = 50;

/// A pure function of a text and its parameters.
struct OnText {
    params: fn() -> Json,
    compute: fn(&str, &Json) -> Result<StepOutput, Failure>,
    describe: fn(&Json) -> Vec<String>,
    fields: &'static [&'static str],
}

#[async_trait]
impl Component for OnText {
    fn params(&self) -> Json {
        json!({"type": "object", "properties": (self.params)()})
    }

    async fn run(&self, _: &crate::context::Context, call: &StepCall) -> Result<StepOutput, Failure> {
        let text = call.input("text").cloned().unwrap_or_else(|| Data::from(""));
        let compute = self.compute;
        let params = call.params.clone();
        let bytes = text.as_text().map_or(0, str::len);
        crate::util::blocking::if_large(bytes, move || {
            compute(&words::normalized(text.as_text().unwrap_or_default()), &params)
        })
        .await
    }

    fn repeatable(&self) -> bool {
        true
    }

    fn describe(&self, result: &Json) -> Vec<String> {
        (self.describe)(result)
    }

    fn result_fields(&self) -> Vec<String> {
        self.fields.iter().map(|field| (*field).to_owned()).collect()
    }
}

pub fn built_in_components() -> Components {
    let stats = OnText {
        params: || json!({"lowercase": {"type": "boolean", "default": true}}),
        compute: text_stats,
        describe: describe_stats,
        fields: &["n_words", "n_sentences", "avg_word_length", "lexical_diversity"],
    };
    let keywords = OnText {
        params: || {
            json!({
                "top_k": {"type": "integer", "minimum": 1, "maximum": 50, "default": 10},
                "min_length": {"type": "integer", "minimum": 1, "default": 4},
                "extra_stopwords": {"type": "array", "items": {"type": "string"}, "default": []},
            })
        },
        compute: keywords,
        describe: describe_keywords,
        fields: &["keywords"],
    };
    let sentences = OnText {
        params: || json!({"count": {"type": "integer", "minimum": 1, "maximum": 50, "default": 5}}),
        compute: key_sentences::pick,
        describe: key_sentences::describe,
        fields: &["sentences", "n_sentences"],
    };
    let all = [("text_stats", stats), ("keywords", keywords), ("key_sentences", sentences)];
    all.into_iter().map(|(name, component)| (name.to_owned(), Arc::new(component) as Arc<dyn Component>)).collect()
}

fn text_stats(text: &str, params: &Json) -> Result<StepOutput, Failure> {
    let mut count = 0_usize;
    let mut letters = 0_usize;
    let mut distinct = HashSet::new();
    for word in words::words(text) {
        count += 1;
        letters += word.chars().count();
        distinct.insert(if params["lowercase"] == true { word.to_lowercase() } else { word.to_owned() });
    }
    let per_word = |total: usize| (count > 0).then(|| total as f64 / count as f64);
    let output = StepOutput::new(json!({
        "n_words": count,
        "n_sentences": words::sentences(text, false).len(),
        "avg_word_length": per_word(letters),
        "lexical_diversity": per_word(distinct.len()),
    }));
    Ok(if count < FEW_WORDS {
        output.warn(format!("the text has fewer than {FEW_WORDS} words, so the ratios say little"))
    } else {
        output
    })
}

fn describe_stats(result: &Json) -> Vec<String> {
    let headline = format!(
        "{} in {}",
        counted(whole(&result["n_words"]), "word"),
        counted(whole(&result["n_sentences"]), "sentence")
    );
    let ratio = |(field, label): (&str, &str)| Some(format!("{label}: {:.2}", result[field].as_f64()?));
    let findings = [("avg_word_length", "Average word length"), ("lexical_diversity", "Lexical diversity")]
        .into_iter()
        .filter_map(ratio);
    [headline].into_iter().chain(findings).collect()
}

fn keywords(text: &str, params: &Json) -> Result<StepOutput, Failure> {
    let extra = params["extra_stopwords"].as_array().into_iter().flatten().filter_map(Json::as_str);
    let stop_words: HashSet<String> =
        STOP_WORDS.split(' ').chain(extra).map(|word| words::normalized(word).to_lowercase()).collect();
    let least = whole(&params["min_length"]);
    let mut counts = IndexMap::<String, usize>::new();
    for word in words::words(text).filter(|word| words::length(word) >= least) {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    if counts.is_empty() {
        let none = detail("params.min_length", "no_candidates", format!("no word has {least} letters or more"));
        return Err(Failure::of(Category::Data, "the text has no keywords", vec![none.hinting("lower `min_length`")]));
    }
    counts.retain(|word, _| !stop_words.contains(word));
    // The sort is stable, so a tie goes to the word seen first.
    counts.sort_by(|_, one, _, other| other.cmp(one));
    counts.truncate(whole(&params["top_k"]));
    let keywords: Json = counts.iter().map(|(term, count)| json!({"term": term, "count": count})).collect();
    Ok(StepOutput::new(json!({"keywords": keywords})).publish("terms", counts.into_keys().collect::<Json>()))
}

fn describe_keywords(result: &Json) -> Vec<String> {
    let keywords = || {
        result["keywords"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|found| (found["term"].as_str().unwrap_or_default(), whole(&found["count"])))
    };
    let headline = format!("Top terms: {}", keywords().take(5).map(|(term, _)| term).collect::<Vec<_>>().join(", "));
    [headline]
        .into_iter()
        .chain(keywords().take(6).map(|(term, count)| format!("{term}: {}", counted(count, "time"))))
        .collect()
}
