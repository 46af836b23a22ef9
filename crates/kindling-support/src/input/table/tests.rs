use super::*;

/// Each row as `words|label`.
fn rows_with(columns: &ColumnNames, text: &str) -> Result<Vec<String>> {
    let rows = parse(&Source::decode("f", text.as_bytes())?, columns)?;
    let shown = |row: LabelledText| format!("{}|{}", row.words.join(" "), row.label);
    Ok(rows.into_iter().map(shown).collect())
}

fn rows(text: &str) -> Vec<String> {
    rows_with(&ColumnNames::default(), text).unwrap()
}

fn error_of(text: &str) -> String {
    let error = rows_with(&ColumnNames::default(), text).unwrap_err();
    error.to_string()
}

#[test]
fn every_dialect_gives_the_same_rows() {
    for text in [
        "text,category\n\"a, b\",x\nc,y",
        "\u{feff}Text;Label\r\na, b;x\r\nc;y\r\n",
        "INTENT\tid\tUtterance\nx\t1\ta, b\ny\t2\tc\n",
        "text | class\na, b | x\nc | y\n",
        "sep=,\nMy \"data\n\n\"text\",\"label\"\n\"a,\nb\",\"x\"\n\"c\",\"y\"\n",
        "text,label\n\n\"a, b\",x,,\n,\n#note\n# one, two, three\ntext,label\nc,y\n\n",
        "# id, label, text\ntext,label,id\n\"a, b\",x,1\n  # note\n# note,,\nc,y,2",
        "text,label,,\n\"a, b\",x,,\n# note,,,\ntext,label\nc,y",
        ",text,label\n0,\"a, b\",x\n1,c,y",
        "# id,text,label\n1,\"a, b\",x\n2,c,y",
        "text,label\n\"a, b\",x\nText, LABEL\nc,y",
        "\"label\"; \"text\"\nx; \"a, b\"\n \"y\"; c",
    ] {
        assert_eq!(rows(text), ["a , b|x", "c|y"], "{text:?}");
    }
}

#[test]
fn quotes_and_hash_marks_can_be_text() {
    assert_eq!(rows("text,label\n\"a \"\"b\"\"\nc\",x"), ["a \" b \" c|x"]);
    assert_eq!(rows("text,label\n#a,x\n\"# b\",y"), ["# a|x", "# b|y"]);
}

#[test]
fn flags_name_other_columns() {
    let columns = ColumnNames {
        text_column: Some("message".into()),
        label_column: Some("Intent".into()),
    };
    let rows = rows_with(&columns, "Message,label,intent\na,0,x").unwrap();
    assert_eq!(rows, ["a|x"]);
}

#[test]
fn errors_give_the_line_and_cause() {
    let long_text = format!("text,label\n{},x", "a ".repeat(5000));
    for (text, expected) in [
        ("a,x\nb,y", "f:1: expected a header with a text column"),
        (
            "\ntext,label,intent\na,0,x",
            "f:2: several columns could be the label",
        ),
        ("text,label", "f: has no rows under its header"),
        (
            "text,label\n\"a\nb\",x\n\n\nc",
            "f:6: expected 2 fields, found 1",
        ),
        (
            "text,label\na, b,x",
            "f:2: expected 2 fields, found 3; a text that",
        ),
        (
            "text,label,\na,x,\nmy, card,card",
            "f:3: expected 2 fields, found 3; a text that",
        ),
        (
            "text,label, ,\nmy, card,card,,",
            "f:2: expected 2 fields, found 3; a text that",
        ),
        (
            "text,label,\n# one, two,",
            "f:2: this could be a comment or a row",
        ),
        ("text,label\n ,x", "f:2: the text is empty"),
        ("text,label\na,", "f:2: the label is empty"),
        ("label,text\nx,\"a\ny,b\n", "f:2: a quote opens here"),
        ("label,text\nx,\"a\ny,\"b\"\n", "f:2: a quote opens here"),
        (
            "text,label\n# one, two",
            "f:2: this could be a comment or a row",
        ),
        (
            "text,label\na,x\nlabel,text\ny,b",
            "f:3: this header has the columns of the one on line 1",
        ),
        (&long_text, "f:2: more than the limit of 4096 words"),
    ] {
        let error = error_of(text);
        assert!(error.starts_with(expected), "{text:?} gave {error:?}");
    }
}
