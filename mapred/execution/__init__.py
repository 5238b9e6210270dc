"""What all operators share: the job, lazy pipelines and the shuffle."""
