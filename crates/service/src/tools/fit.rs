//! Cuts an answer down to a size that a language model can take, and says in the answer that it has.

use history::{mask, mask_json};
use serde_json::Value;

/// About 6,000 tokens.
const MAX_ANSWER_LEN: usize = 24_000;
const MAX_TEXT_LEN: usize = 2000;
const NOTICE: &str = "Long lists and texts are cut. Ask a narrower question to see the rest.";

/// Returns the masked JSON of `answer`, which must be an object. If it has a `total`, that counts its main list.
pub(super) fn fit(mut answer: Value) -> String {
    let listed = ["runs", "rows", "lines"].iter().find_map(|list| answer[list].as_array()).map(Vec::len);
    if listed.zip(answer["total"].as_u64()).is_some_and(|(listed, total)| total > listed as u64) {
        answer["truncated"] = NOTICE.into();
    }
    let (mut max_items, mut max_text_len) = (1000, MAX_TEXT_LEN);
    loop {
        if cut(&mut answer, max_items, max_text_len) {
            answer["truncated"] = NOTICE.into();
        }
        let json = mask_json(&answer.to_string()).into_owned();
        if json.len() <= MAX_ANSWER_LEN || max_items == 1 {
            return json;
        }
        max_items = (max_items * 3 / 4).max(1);
        max_text_len = max_text_len.min(100 + max_items * 50);
    }
}

/// Returns whether anything was cut.
fn cut(value: &mut Value, max_items: usize, max_text_len: usize) -> bool {
    let cut_all = |values: &mut dyn Iterator<Item = &mut Value>| {
        values.fold(false, |was_cut, value| cut(value, max_items, max_text_len) | was_cut)
    };
    match value {
        Value::String(text) if text.len() > max_text_len => {
            // Half of a secret might no longer be recognised, so the text is masked first.
            let masked = mask(text);
            *text = format!("{}…", &masked[..masked.floor_char_boundary(max_text_len - 3)]);
            true
        }
        Value::Array(items) => {
            // A short list of plain values is a row or a sample, which must stay whole.
            let is_row = items.len() <= 100 && !items.iter().any(|item| item.is_array() || item.is_object());
            let was_cut = !is_row && items.drain(max_items.min(items.len())..).count() > 0;
            cut_all(&mut items.iter_mut()) | was_cut
        }
        Value::Object(fields) => cut_all(&mut fields.values_mut()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_small_answer_is_only_masked() {
        assert_eq!(fit(json!({ "rows": [[1, "a"]] })), r#"{"rows":[[1,"a"]]}"#);
        assert!(fit(json!({ "rows": [[1]], "total": 2 })).contains(NOTICE));
        assert!(!fit(json!({ "rows": [["password=hunter2"]] })).contains("hunter2"));
    }

    #[test]
    fn a_large_answer_keeps_its_first_rows_whole_and_says_that_it_is_cut() {
        let rows: Vec<_> = (0..900).map(|row| json!([row, "é".repeat(5000), 1, 2, 3])).collect();
        let json = fit(json!({ "rows": rows }));
        let answer: Value = serde_json::from_str(&json).unwrap();
        assert!(json.len() <= MAX_ANSWER_LEN && answer["truncated"] == NOTICE);
        assert_eq!((&answer["rows"][9][0], &answer["rows"][9][4]), (&json!(9), &json!(3)));
    }
}
