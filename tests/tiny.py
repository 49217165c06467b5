"""Tiny models and corpora, made on the spot."""

import json
import random
import string

PEOPLE = ["Ada Quill", "Bo", "Cyrus Vane", "Dee", "Eli Marsh"]
PLACES = ["Elmford", "Port Elm", "Oakby", "North Rill"]
FILLERS = ["went to", "left", "saw", "wrote from", "likes", "is not in"]
WORDS = sorted({word for phrase in PEOPLE + PLACES + FILLERS for word in phrase.split()})
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = string.ascii_letters + string.digits
VOCABULARY = [*SPECIAL, *WORDS, *LETTERS, *(f"##{c}" for c in LETTERS), *".,青川市路号"]
SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "max_position_embeddings": 64,
}


def save_model(folder, architecture="BertModel", **settings):
    import torch
    import transformers

    kind = getattr(transformers, architecture)
    torch.manual_seed(0)
    config = kind.config_class(vocab_size=len(VOCABULARY), **(SHAPE | settings))
    kind(config).save_pretrained(folder)
    vocabulary = {token: index for index, token in enumerate(VOCABULARY)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    return folder


def records(number, seed=0):
    source = random.Random(seed)
    for _ in range(number):
        person, filler, place = map(source.choice, (PEOPLE, FILLERS, PLACES))
        start = len(person) + len(filler) + 2
        spans = [
            {"start": 0, "end": len(person), "label": "PER"},
            {"start": start, "end": start + len(place), "label": "LOC"},
        ]
        yield {"text": f"{person} {filler} {place}{' .' * source.randrange(3)}", "spans": spans}


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def save_corpus(folder, **sizes):
    for seed, (split, size) in enumerate((sizes or {"train": 48, "dev": 11, "test": 9}).items()):
        write_lines(folder / f"{split}.jsonl", records(size, seed))
    return folder


def save_tagger(folder, architecture="BertForTokenClassification", tags=None, **settings):
    """A token classifier that transformers alone has trained on `records`."""
    import torch
    import transformers

    tags = tags or {"PER": ("B-PER", "I-PER"), "LOC": ("B-LOC", "I-LOC")}
    names = ["O", *dict.fromkeys(tag for pair in tags.values() for tag in pair), "B-MISC"]
    # An export takes seconds for each layer.
    settings.setdefault("num_hidden_layers", 1)
    save_model(folder, architecture, id2label=dict(enumerate(names)), **settings)
    model = getattr(transformers, architecture).from_pretrained(folder).train()
    tokenizer, examples = transformers.AutoTokenizer.from_pretrained(folder), list(records(64))
    texts = [example["text"] for example in examples]
    batch = tokenizer(texts, padding=True, return_offsets_mapping=True, return_tensors="pt")
    gold = torch.zeros_like(batch["input_ids"])
    for row, example in enumerate(examples):
        for column, (start, end) in enumerate(batch["offset_mapping"][row].tolist()):
            for span in example["spans"]:
                if span["start"] <= start < end <= span["end"]:
                    gold[row, column] = names.index(tags[span["label"]][start > span["start"]])
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(40):
        optimiser.zero_grad()
        model(batch["input_ids"], batch["attention_mask"], labels=gold).loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    return folder


def portfolio(steps, name="lstm"):
    """One stage, with one tiny BiLSTM."""
    return f"""
stages = [{{ purpose = "First", share = 1.0, candidates = ["{name}"] }}]
[candidates.{name}]
cost = 0.01
least = {{ steps = 2 }}
most = {{ steps = {steps} }}
run.encoder = {{ name = "bilstm", size = 16, embedding_size = 16 }}
run.learning_rate = 4e-2
run.head_learning_rate = 4e-2
"""
