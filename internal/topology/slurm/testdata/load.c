/* Loads the topology.conf beside $SLURM_CONF with Slurm's own code, and prints
 * how many switches it has. Slurm has no command that does only this, so it
 * calls internal functions of version 22.05. Slurm exits on a fatal fault. */
#include <stdbool.h>
#include <stdio.h>

extern int slurm_conf_init(const char *), init_node_conf(void), slurm_topo_build_config(void);
extern void build_all_nodeline_info(bool, int);
extern int switch_record_cnt;

int main(void) {
	slurm_conf_init(NULL);
	init_node_conf();
	build_all_nodeline_info(true, 0);
	slurm_topo_build_config();
	printf("%d switches\n", switch_record_cnt);
	return 0;
}
