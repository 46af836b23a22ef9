//! Fetching a model by name, from a stand-in for the Hub on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::{fs, thread};

use super::{FIXTURES, Folder, perplexity_in};

/// Serves the fixtures as the models of the owner `test`, and returns its address.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(answer));
    address
}

fn answer(mut stream: TcpStream) {
    let lines = BufReader::new(&stream).lines().map(Result::unwrap);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = request[0].split(' ').nth(1).unwrap();
    let file = path
        .trim_start_matches("/test/")
        .replace("/resolve/main", "");
    let (status, body) = match fs::read(Path::new(FIXTURES).join(&file)) {
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 Not Found", Vec::new()),
    };
    let (size, tag) = (body.len(), file.replace('/', "-"));
    let head = format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nETag: {tag}\r\nX-Repo-Commit: 0\r\n\
         Content-Length: {size}\r\nContent-Range: bytes */{size}\r\n\r\n"
    );
    // The client hangs up early when it wants only the headers.
    stream.write_all(&[head.into_bytes(), body].concat()).ok();
}

#[test]
fn a_model_is_fetched_by_name_and_a_mistyped_folder_is_not() {
    let ((folder, expected), address) = (Folder::with_models(), serve());
    let run = |model: &str| {
        let mut command = folder.command(&format!(
            "llama --model {model} --device flex --eval text.txt"
        ));
        command
            .env("HF_ENDPOINT", &address)
            .env("HF_HOME", folder.0.path().join("cache"));
        // The client sends every request through a proxy if one is set.
        for proxy in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        let output = command.output().unwrap();
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap())
    };
    let [stdout, stderr] = run("test/llama");
    assert!(stdout.contains("perplexity"), "{stderr}");
    assert!(
        (perplexity_in(&stdout) / expected.perplexity - 1.0).abs() < 1e-5,
        "{stdout}"
    );

    for (model, message) in [
        ("test/lama", "test/lama/config.json does not exist"),
        ("llama/tuned", "llama/tuned is not a folder"),
        ("llama/config.json", "llama/config.json is not a folder"),
        ("lama", "lama is not a folder"),
    ] {
        let [_, stderr] = run(model);
        assert!(stderr.contains(message), "{model}: {stderr}");
    }
}
