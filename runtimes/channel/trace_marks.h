/* What the guest tells the reader of a trace. A mark is an openat() of a line of text in a folder whose descriptor
 * cannot exist. The call fails, and gVisor reports it in order among the job's own calls, with the caller's process id.
 * Only the guest's marks count, and no path that a job gives the guest is opened with this descriptor. */
#pragma once

enum { TRACE_MARK_FD = -7001 };

/* The line is one of these letters, then a number, a blank and any text. */
enum trace_mark {
    /* The first shows that the trace works, and which process is the guest. One follows each job, because gVisor
     * reports a dropped message only in the next one. */
    MARK_ALIVE = 'a',
    MARK_CHILDREN = 'c', /* what the processes are that the guest starts from now on: an enum child_role */
    MARK_ADOPTED = 'j',  /* the waiting interpreter with that id is about to get the job's command */
    MARK_DECLINED = 'd', /* it did not take it, and has run nothing of the job */
    MARK_STREAM = 's',   /* the gateway's stream with that number is a connection to the text, ADDRESS:PORT */
    MARK_NO_NAME = 'n',  /* a look-up of the text was refused */
};

enum child_role {
    CHILD_OF_JOB,
    CHILD_HELPER,  /* the guest's own. It must run nothing that a job can choose until it is adopted. */
    CHILD_SESSION, /* the interpreter of a session. A step chooses it, so it is the job's from its start. */
};

/* Where the guest builds an overlay root. If it can only chroot() there, gVisor names an open folder from outside. */
#define OVERLAY_ROOT "/workspace/.layers/root"
/* Makes Node use the gateway's proxy. */
#define NODE_HELPER_PATH "/tmp/.sandbatch-proxy.cjs"
/* Where a waiting interpreter starts, and where it leaves the job's compiled script for itself. */
#define INTERPRETER_FOLDER "/tmp/.sandbatch-python"
