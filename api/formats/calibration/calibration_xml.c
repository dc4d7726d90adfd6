/* OpenCV's XML: an element is a key, <_> is an item of a list, and blanks part the values. */
#include "api/formats/bytes/xml.h"
#include "api/formats/calibration/entries.h"
#include "api/formats/format.h"

#define BLANKS " \t\r\n"

static bool detect(struct rm_bytes bytes) {
    struct reader reader = reader_of(bytes);
    struct rm_bytes line = {0};
    while (reader_line(&reader, &line) && !line.size)
        continue;
    return bytes_start_with(line, "<", 1) && !bytes_start_with(line, "<<", 2);
}

static bool add_words(struct entries *entries, struct entry *entry, const xmlChar *content) {
    struct rm_bytes text = bytes_of_text(content ? (const char *)content : "");
    for (struct rm_bytes word; text_word(&text, BLANKS "\",", &word);)
        if (!entries_add(entries, entry, (struct rm_bytes){0}, word, entry->line))
            return false;
    return true;
}

static bool add_children(struct entries *entries, struct entry *parent, const xmlNode *element) {
    for (const xmlNode *node = element->children; node; node = node->next) {
        if (node->type == XML_TEXT_NODE && !add_words(entries, parent, node->content))
            return false;
        if (node->type != XML_ELEMENT_NODE)
            continue;
        const char *key = xmlStrEqual(node->name, BAD_CAST "_") ? "" : (const char *)node->name;
        struct entry *entry = entries_add(entries, parent, bytes_of_text(key), (struct rm_bytes){0},
                                          (size_t)xmlGetLineNo(node));
        if (!entry || !add_children(entries, entry, node))
            return false;
        /* A single word is the entry's own, as it is in YAML. */
        if (entry->first && entry->first == entry->last && entry->first->word[0] &&
            !entry->first->key[0]) {
            entry->word = entry->first->word;
            entry->first = entry->last = NULL;
        }
    }
    return true;
}

static bool read_xml(struct entries *entries, struct rm_bytes bytes) {
    xmlDoc *document = xml_parse(entries->task, bytes, "the calibration");
    bool read = document && add_children(entries, &entries->root, xmlDocGetRootElement(document));
    xmlFreeDoc(document);
    return read;
}

const struct file_format calibration_xml_format = {"XML", detect, .read_camera = read_xml};
