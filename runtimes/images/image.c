#include "runtimes/images/image.h"

#include <stdlib.h>

#include "runtimes/images/host.h"
#include "runtimes/images/shelf.h"

struct image *image_open(const struct config *config, const char *name, const struct policy *policy,
                         const struct progress *progress, struct error *err)
{
    (void)policy, (void)progress;
    OWNED(image) struct image *image = xcalloc(1, sizeof(*image));
    *image = (struct image){.name = xstrdup(name), .lock_fd = -1};
    if (!same_text(name, IMAGE_HOST)) {
        error_invalid(err, "there is no image \"%s\"", name);
        return NULL;
    }
    if (!host_image_hold(config, image, err))
        return NULL;
    OWNED_MEMORY char *folder = shelf_path(config, "roots", image->id);
    image->root = path_join(folder, "root");
    return TAKE(image);
}

void image_close(struct image *image)
{
    if (!image)
        return;
    fd_cleanup(&image->lock_fd);
    strings_cleanup(&image->binds);
    strings_cleanup(&image->env);
    free(image->root);
    free(image->id);
    free(image->digest);
    free(image->name);
    free(image);
}
