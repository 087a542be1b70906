"""English names for the genres and title types that IMDb exports in the account's language."""

import functools
import unicodedata

import polars as pl

# English first, then French, German, Hindi, Italian, Portuguese and Spanish. Spellings that differ
# only in case, accents or punctuation are listed once.
_GENRES = """
Action, एक्शन, azione, ação, acción
Adult, adulte, pour adultes, erwachsene, für erwachsene, वयस्क, per adulti, adulto, adultos
Adventure, aventure, abenteuer, एडवेंचर, avventura, aventura, aventuras
Animation, animationsfilm, एनिमेशन, ऐनिमेशन, animazione, animação, animación
Biography, biographie, biographique, biografie, जीवनी, बायोग्राफ़ी, biografico, biografia
Comedy, comédie, komödie, कॉमेडी, commedia, comédia
Crime, policier, criminalité, criminel, krimi, अपराध, क्राइम, poliziesco, crimine, policial, crimen
Documentary, documentaire, dokumentarfilm, dokumentation, डॉक्यूमेंट्री, documentario, documental
Drama, drame, ड्रामा, drammatico, dramma
Family, famille, familial, familie, familienfilm, परिवार, फ़ैमिली, famiglia, per famiglie, família
Family, familiar
Fantasy, fantastique, fantaisie, फ़ैंटेसी, fantastico, fantasia
Film-Noir, फ़िल्म नोयर, noir, filme noir, cine negro
Game-Show, jeu télévisé, spielshow, गेम शो, gioco a premi, quiz, concurso, programa de concursos
History, histoire, historique, geschichte, historisch, इतिहास, storico, storia, história, histórico
Horror, horreur, हॉरर, orrore, terror
Music, musique, musik, संगीत, म्यूज़िक, musica
Musical, comédie musicale, संगीतमय, म्यूज़िकल, musicale
Mystery, mystère, रहस्य, मिस्ट्री, mistero, giallo, mistério
News, actualités, nouvelles, nachrichten, समाचार, notizie, notiziario, notícias
Reality-TV, téléréalité, रियलिटी टीवी, reality, reality show, telerrealidad
Romance, romantique, romanze, romantik, liebesfilm, रोमांस, romantico, sentimentale, romántica
Sci-Fi, science-fiction, साइंस फ़िक्शन, fantascienza, ficção científica, ciencia ficción
Short, court-métrage, kurzfilm, kurz, लघु, cortometraggio, corto, breve, curta, curta-metragem
Short, cortometraje
Sport, sports, खेल, sportivo, esporte, esportes, deporte, deportes
Talk-Show, टॉक शो, programa de entrevistas, tertulia
Thriller, थ्रिलर, suspense, suspenso
War, guerre, krieg, kriegsfilm, युद्ध, guerra, bélico, bélica
Western, वेस्टर्न, faroeste, oeste, del oeste
"""
_TYPES = """
Movie, feature film, feature, film, spielfilm, फ़िल्म, filme, película
Short, short film, court-métrage, kurzfilm, लघु फ़िल्म, cortometraggio, corto, curta, curta-metragem
Short, cortometraje
TV Movie, téléfilm, fernsehfilm, टीवी फ़िल्म, film tv, film per la tv, filme para tv, filme de tv
TV Movie, filme para televisão, telefilme, película de tv, película para tv
TV Series, série télévisée, série tv, fernsehserie, टीवी सीरीज़, série de tv, serie
TV Mini Series, mini-series, mini-série télévisée, mini-série, टीवी मिनी सीरीज़, mini serie tv
TV Mini Series, minissérie, minissérie de tv, minissérie de televisão, miniserie de tv
TV Special, émission spéciale, spécial tv, fernsehspecial, टीवी स्पेशल, speciale tv, especial de tv
TV Short, court-métrage télévisé, fernsehkurzfilm, cortometraggio tv, curta de tv, corto de tv
Video, वीडियो
Music Video, clip vidéo, clip musical, musikvideo, video musicale, videoclipe, vídeo musical
"""


def _normalize_label(label: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", label.casefold())))


@functools.cache
def _get_translations(column: str) -> dict[str, str]:
    table = {"genres": _GENRES, "type": _TYPES}.get(column, "")
    rows = [line.split(", ") for line in table.strip().splitlines()]
    return {_normalize_label(label): row[0] for row in rows for label in row}


def translate_label(label: str, column: str) -> str | None:
    """Return the English name of a label of `column` ("genres" or "type"), or None if unknown."""
    return _get_translations(column).get(_normalize_label(label))


def translate_columns(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return `rows` with English genres and types, and the unknown labels, which are unchanged."""
    unknown: dict[str, None] = {}
    for column in ("genres", "type"):
        cells = {}
        for cell in rows[column].drop_nulls().unique(maintain_order=True):
            parts = map(str.strip, cell.split(","))
            labels = {label: translate_label(label, column) for label in parts}
            unknown |= {
                label: None for label, translated in labels.items() if label and not translated
            }
            cells[cell] = ", ".join(translated or label for label, translated in labels.items())
        rows = rows.with_columns(pl.col(column).replace(cells))
    return rows, list(unknown)
