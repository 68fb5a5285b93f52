package tenter;

import java.util.concurrent.Executor;
import tenter.proto.Announcement;

/** What all of a worker's streams share: what it announces, the code behind that, and the threads that run it. */
record Membership(Announcement announcement, Offers offers, Executor handlers) {}
