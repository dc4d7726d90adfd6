#include "api/formats/geo/sidecars.h"

#include "api/formats/bytes/reader.h"
#include "api/formats/bytes/xml.h"
#include "api/formats/registry.h"

#define LONGEST_TEXT (16 * RM_MIB) /* histograms and attribute tables make an .aux.xml long */
#define BLANKS " \t\r\n\xEF\xBB\xBF"

/* Whether the text is exactly six numbers. */
static bool read_six(struct rm_bytes text, const char *separators, double numbers[6]) {
    struct rm_bytes word;
    for (int i = 0; i < 6; i++)
        if (!text_word(&text, separators, &word) || !text_local_number(word, &numbers[i]))
            return false;
    return !text_word(&text, separators, &word);
}

/* Its numbers go column by column, and place the first pixel's centre. */
static bool apply_world_file(struct rm_task *task, const double n[6], struct image *image) {
    return !image || image->is_placed ||
           image_place(task, image,
                       (double[]){n[4] - (n[0] + n[2]) / 2, n[0], n[2], n[5] - (n[1] + n[3]) / 2,
                                  n[1], n[3]});
}

static bool apply_mask(struct rm_task *task, struct rm_bytes bytes, const char *what,
                       struct image *image) {
    struct image stored;
    if (!read_image_header(task, bytes, what, IMAGE_RASTER, &stored))
        return false;
    if (!image || stored.count != 1 || stored.width != image->width ||
        stored.height != image->height)
        return rm_fail(
            task, RM_INVALID,
            "%s is an image of %zu x %zu, and so not the mask of the file that it came with", what,
            stored.width, stored.height);
    size_t count = image->width * image->height;
    uint8_t *mask = read_image_pixels(task, &stored) ? rm_alloc(task, count, 1) : NULL;
    if (!mask)
        return false;
    size_t size = rm_dtype_size(stored.dtype);
    for (size_t i = 0; i < count; i++)
        mask[i] = rm_dtype_load(stored.dtype, (const char *)stored.pixels + i * size) > 0;
    image->mask = mask;
    return image_convert(task, image);
}

static const xmlNode *element(const xmlNode *parent, const char *name) {
    const xmlNode *node = parent ? parent->children : NULL;
    while (node && !(node->type == XML_ELEMENT_NODE && !xmlStrcasecmp(node->name, BAD_CAST name)))
        node = node->next;
    return node;
}

/* Empty if there is no such element. */
static struct rm_bytes text_in(const xmlNode *parent, const char *name) {
    const xmlNode *node = element(parent, name), *text = node ? node->children : NULL;
    bool is_text = text && (text->type == XML_TEXT_NODE || text->type == XML_CDATA_SECTION_NODE);
    return is_text ? (struct rm_bytes){text->content, (size_t)xmlStrlen(text->content)}
                   : (struct rm_bytes){0};
}

static const xmlNode *first_band(const xmlNode *dataset) {
    for (const xmlNode *node = dataset->children; node; node = node->next) {
        bool is_band =
            node->type == XML_ELEMENT_NODE && xmlStrEqual(node->name, BAD_CAST "PAMRasterBand");
        xmlChar *number = is_band ? xmlGetProp(node, BAD_CAST "band") : NULL;
        bool is_first = xmlStrEqual(number, BAD_CAST "1");
        xmlFree(number);
        if (is_first)
            return node;
    }
    return NULL;
}

/* False if the band has no such number, or the task has failed over it. */
static bool read_number(struct rm_task *task, const char *what, const xmlNode *band,
                        const char *name, double *value) {
    struct rm_bytes text = text_in(band, name), word;
    return text_word(&text, BLANKS, &word) &&
           (text_local_number(word, value) ||
            rm_fail(task, RM_INVALID, "the %s in %s, '%.*s', is not a number", name, what,
                    TEXT_ARGUMENTS(word)));
}

static bool apply_dataset(struct rm_task *task, const xmlNode *dataset, const char *what,
                          struct image *image, struct crs *crs, const char **warning) {
    struct rm_bytes wkt = text_in(dataset, "SRS"), transform = text_in(dataset, "GeoTransform");
    struct crs stated;
    if (wkt.size && crs_from_wkt(task, wkt, &stated, warning) && stated.name[0])
        *crs = stated;
    if (!image)
        return rm_ok(task);
    double numbers[6], nodata;
    if (transform.size &&
        !(read_six(transform, BLANKS ",", numbers) && image_place(task, image, numbers)))
        return rm_fail(task, RM_INVALID, "the GeoTransform in %s is not six numbers", what);
    const xmlNode *band = first_band(dataset);
    if (read_number(task, what, band, "NoDataValue", &nodata))
        image_set_nodata(image, nodata);
    read_number(task, what, band, "Scale", &image->scale);
    read_number(task, what, band, "Offset", &image->offset);
    image_set_unit(image, text_in(band, "UnitType"));
    return rm_ok(task) && ((image->scale != 0 && fabs(image->scale) + fabs(image->offset) < 1e30) ||
                           rm_fail(task, RM_INVALID, "%s gives a scale of %g and an offset of %g",
                                   what, image->scale, image->offset));
}

/* Without XML_PARSE_NOENT and XML_PARSE_DTDLOAD, libxml2 loads nothing that the text names. */
static bool apply_auxiliary(struct rm_task *task, struct rm_bytes bytes, const char *what,
                            struct image *image, struct crs *crs, const char **warning) {
    xmlDoc *document = xml_parse(task, bytes, what);
    const xmlNode *dataset = document ? xmlDocGetRootElement(document) : NULL;
    bool done = dataset && xmlStrEqual(dataset->name, BAD_CAST "PAMDataset")
                    ? apply_dataset(task, dataset, what, image, crs, warning)
                    : rm_fail(task, RM_INVALID,
                              "%s is damaged, or is other XML than GDAL's .aux.xml", what);
    xmlFreeDoc(document);
    return done;
}

bool sidecar_apply(struct rm_task *task, struct rm_bytes bytes, const char *what,
                   struct image *image, struct crs *crs, const char **warning) {
    if (format_detect(FILE_IMAGE, bytes))
        return apply_mask(task, bytes, what, image);
    if (bytes.size > LONGEST_TEXT)
        return rm_fail(task, RM_TOO_LARGE, "%s is past the limit of %zu MiB for text", what,
                       LONGEST_TEXT / RM_MIB);
    struct rm_bytes rest = bytes, first = {0};
    double numbers[6];
    text_word(&rest, BLANKS, &first);
    if (bytes_start_with(first, "<", 1))
        return apply_auxiliary(task, bytes, what, image, crs, warning);
    if (read_six(bytes, BLANKS, numbers))
        return apply_world_file(task, numbers, image);
    /* Old Arc/Info's "Projection UTM" is a .prj too, though it gets only a warning. */
    if (!(first.size && memchr(bytes.data, '[', bytes.size)) && !text_is(first, "Projection"))
        return rm_fail(task, RM_UNKNOWN_FORMAT, "%s is not " SIDECAR_KINDS, what);
    return crs->name[0] || crs_from_wkt(task, bytes, crs, warning);
}
