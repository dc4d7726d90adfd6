#include "api/formats/bytes/xml.h"

#include "api/formats/bytes/reader.h"

#include <ctype.h>
#include <libxml/parser.h>
#include <pthread.h>

xmlDoc *xml_parse(struct rm_task *task, struct rm_bytes bytes, const char *what) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, xmlInitParser);
    /* XML allows nothing before its declaration, but editors leave blank lines there. */
    while (bytes.size && isspace(bytes.data[0]))
        bytes = (struct rm_bytes){bytes.data + 1, bytes.size - 1};
    xmlDoc *document = xmlReadMemory((const char *)bytes.data, (int)bytes.size, NULL, NULL,
                                     XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    const xmlError *error = document ? NULL : xmlGetLastError();
    if (document && xmlDocGetRootElement(document) && !document->intSubset)
        return document;
    if (error && error->message)
        rm_fail(task, RM_INVALID, "%s is damaged XML: on line %d, %.*s", what, error->line,
                (int)strcspn(error->message, "\n"), error->message);
    else
        rm_fail(task, RM_INVALID, "%s is damaged, or is XML with a DTD", what);
    xmlResetLastError();
    xmlFreeDoc(document);
    return NULL;
}
