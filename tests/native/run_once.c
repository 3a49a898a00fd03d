/* The least that a program can do to embed a pipeline. It leaves all signals as they are. */
#include <pawl.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    pawl_pipeline *pipeline;
    pawl_error *error = pawl_pipeline_open(argv[1], argv[2], &pipeline);
    if (!error)
        error = pawl_pipeline_run_once(pipeline);
    pawl_pipeline_close(pipeline);
    if (!error)
        return 0;
    puts(pawl_error_message(error));
    pawl_error_free(error);
    return 1;
}
