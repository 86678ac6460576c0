"""A morning's chatter, and questions that only it can answer. A model wrote both."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    speaker: str
    fact: str
    question: str
    word: str

    def is_in(self, text):
        return bool(re.search(rf"\b{self.word}\b", text, re.I))


ITEMS = [
    Item("Ada", "The guest wifi password is walnut.", "what is the guest wifi password?", "walnut"),
    Item("Ben", "Our offsite will be in Tallinn.", "which city will our offsite be in?", "Tallinn"),
    Item("Ada", "The new release is codenamed Heron.", "what is the new release codenamed?", "Heron"),
    Item("Ben", "I left the spare key in the teapot.", "where is the spare key?", "teapot"),
    Item("Ada", "The staging server is called Juniper.", "what is the staging server called?", "Juniper"),
    Item("Ben", "The new intern is named Priya.", "what is the name of the new intern?", "Priya"),
    Item("Ada", "The logo colour will be magenta.", "what colour will the logo be?", "magenta"),
    Item("Ben", "The birthday cake flavour is rhubarb.", "what flavour is the birthday cake?", "rhubarb"),
    Item("Ada", "The office cat is called Biscuit.", "what is the office cat called?", "Biscuit"),
    Item("Ben", "The invoices must be paid in pesos.", "which currency are the invoices paid in?", "pesos"),
]
# One follows each fact, so that no fact is the last thing said.
ASIDES = [
    "Anyone up for noodles at noon?",
    "The lift is stuck again.",
    "Stairs it is, then.",
    "I have a dentist at four.",
    "Rain all week, apparently.",
    "Who moved my chair?",
    "Coffee is ready.",
    "My train was late.",
    "Back in ten minutes.",
    "Good luck with the talk.",
]
